package pool

import (
	"math/rand/v2"
	"time"
)

// This file ends connections at their lifetime, by a timer each, so that the
// hot path reads no clock. One that is under sustained reuse is replaced a
// little ahead of time, so that no caller waits for the dial.

type lifeStage int

const (
	young     lifeStage = iota
	observed            // its uses are being counted
	old                 // nothing is left but to expire
	makingWay           // closed early, for want of room for its replacement
)

const (
	longestLead = 10 * time.Second
	// The uses within one lead time that count as sustained.
	sustainedUses = 3
)

type renewal[T any] struct {
	due      []tenancy[T]
	underWay int
}

func (p *Pool[T]) startAgeing(s *slot[T], now instant) {
	s.expires = never
	if p.cfg.MaxLifetime == 0 {
		return
	}
	life := p.cfg.MaxLifetime - rand.N(p.cfg.LifetimeJitter)
	expires, lead := after(now, life), min(life/5, longestLead)
	s.expires = expires
	t := tenancy[T]{s, s.tenant}
	s.ageing.ring = func() { p.aged(t, expires, lead) }
	s.ageing.set(now, expires-2*lead)
}

func (p *Pool[T]) aged(t tenancy[T], expires instant, lead time.Duration) {
	p.mu.Lock()
	defer p.unlock()
	if !t.current() {
		return
	}
	s, now := t.slot, p.clock.now()
	s.ageing.clear()
	if now >= expires && s.stage == makingWay {
		// It is out on a long loan, and must not hold up the others' renewal.
		s.stage = old
		p.renewal.underWay--
	}
	w, wasLent := s.load(), s.lentAtStage
	s.lentAtStage = w.owner() == lent
	switch uses := w.generation(); {
	case now >= expires && wasLent:
		// Its release may have come after the expiry, and yet before this timer.
		p.expel(s, closeExpired)
	case now >= expires:
		// Only marked: an idle one goes at the next acquire or sweep.
		p.doom(s, closeExpired)
	case s.stage == young:
		s.stage, s.stageAs = observed, uses
		s.ageing.set(now, expires-lead)
	default:
		if s.stage == observed && uses-s.stageAs >= sustainedUses {
			p.renewal.due = append(p.renewal.due, t)
		}
		s.stage = old
		s.ageing.set(now, expires)
	}
}

// renew replaces the connections that are due, a few at a time.
func (p *Pool[T]) renew(now instant) {
	for r := &p.renewal; len(r.due) > 0 && r.underWay < p.renewalsAtOnce(); r.due = r.due[1:] {
		t := r.due[0]
		if !t.current() || t.slot.isDoomed() {
			continue
		}
		// Room that is coming, or that an expired connection takes up, is better than making way.
		if p.room() <= 0 && (p.closing > 0 || p.retireColdest(1, closeExpired, (*slot[T]).isDoomed) > 0) {
			return
		}
		if d := p.dialAhead(now); d != nil {
			r.underWay++
			d.renews, d.replaces = true, t
		} else if p.dialer.lastErr == nil { // one that works is not given up while dials fail
			r.underWay++
			t.tenant.stage = makingWay
			p.expel(t.slot, closeExpired)
		}
	}
}

// renewalsAtOnce is higher while there is room, since then nothing goes out of
// service, and a large pool with slow dials would not get round in time.
func (p *Pool[T]) renewalsAtOnce() int {
	if p.room() > 0 {
		return max(p.few(), int(p.open.Load())/4)
	}
	return p.few()
}

// replaceLate dials in the place of a connection that made way.
func (p *Pool[T]) replaceLate() {
	if p.gate.has(closed) {
		return
	}
	if d := p.dialAhead(p.clock.now()); d != nil {
		d.renews = true
		p.renewal.underWay++
	}
}
