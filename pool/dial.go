package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	uberatomic "go.uber.org/atomic"

	"github.com/tidemark-pool/tidemark/wm"
)

// A dial that no caller is waiting for gets no longer than this.
const backgroundDialTimeout = time.Minute

// A dial is one attempt to open a connection. It belongs to the pool: whoever
// is first in the queue when it ends gets the connection.
type dial[T any] struct {
	sequence  uint64
	resetAt   uint64 // the first Reset since it began, if any
	started   instant
	cancel    context.CancelFunc
	abandoned bool // cancelled by the pool, so its error says nothing
	probe     bool // began while dials were failing
	renews    bool
	replaces  tenancy[T]
}

// A dialer is the state of a pool's dialling. Pool.mu guards all but takes.
type dialer[T any] struct {
	inFlight []*dial[T]          // oldest first
	takes    uberatomic.Duration // a moving average over dials that worked
	pacer    alarm

	lastErr   error // nil unless dials are failing
	failure   DialFailure
	failures  int    // of probes in a row
	failedAt  uint64 // in Pool.sequence
	lastStart instant
	cutShort  int     // how often the only dial was abandoned since one worked
	refillAt  instant // no refill before then
}

// room returns how many dials the limit allows.
func (p *Pool[T]) room() int { return p.limit - p.size() }

// startDial opens a connection with the values of ctx. The caller has seen to the limits.
func (p *Pool[T]) startDial(ctx context.Context, timeout time.Duration, now instant) *dial[T] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d := &dial[T]{sequence: p.next(), started: now, cancel: cancel, probe: p.dialer.lastErr != nil}
	p.dialer.inFlight = append(p.dialer.inFlight, d)
	p.dialer.lastStart = now
	p.totals.Dials++
	spawn(func() { p.runDial(ctx, d, timeout) })
	return d
}

// dialAhead starts a dial that nobody waits for, if the pool is in a state to.
func (p *Pool[T]) dialAhead(now instant) *dial[T] {
	failing := p.dialer.lastErr != nil
	if p.room() <= 0 || failing && len(p.dialer.inFlight) > 0 || p.circuit.state == wm.CircuitOpen || !p.share.takeSpare() {
		return nil
	}
	return p.startDial(p.cfg.Background, min(p.cfg.DialTimeout, backgroundDialTimeout), now)
}

func (p *Pool[T]) runDial(ctx context.Context, d *dial[T], timeout time.Duration) {
	defer d.cancel()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		value   T
		err     error
		opened  bool
		failure = DialPermanent
		t       = &tenant{}
	)
	p.guard("Dial", func() {
		if value, err = p.cfg.Dial(ctx); err != nil {
			failure = p.cfg.Classify(err)
			return
		}
		opened = true
		p.watch(value, t)
		p.observeDial(p.clock.now() - d.started)
	}, func(panicked error) {
		p.mu.Lock()
		defer p.unlock()
		i, _ := slices.BinarySearchFunc(p.dialer.inFlight, d.sequence, func(d *dial[T], sequence uint64) int {
			return cmp.Compare(d.sequence, sequence)
		})
		p.dialer.inFlight = slices.Delete(p.dialer.inFlight, i, i+1)
		if d.renews {
			p.renewal.underWay--
		}
		if opened {
			p.dialed(d, value, t)
		} else {
			p.dialFailed(d, cmp.Or(panicked, err), failure)
		}
	})
}

func (p *Pool[T]) dialed(d *dial[T], value T, t *tenant) {
	now := p.clock.now()
	took := max(1, now-d.started)
	p.dialer.takes.Store(smoothed(p.dialer.takes.Load(), took))
	p.share.dialed(took, now)
	p.dialer.cutShort = 0
	// One that began before the last failure does not show that the trouble is over.
	if p.dialer.lastErr != nil && d.sequence > p.dialer.failedAt {
		p.dialer.lastErr, p.dialer.failures, p.dialer.refillAt = nil, 0, 0
	}

	s := p.house(value, t, now)
	if d.replaces.current() {
		p.expel(d.replaces.slot, closeExpired)
	}
	if d.resetAt != 0 {
		// Before the grant, or its waiter could pass it on to a caller from after the Reset.
		p.doom(s, closeReset)
		// One from before may still use it once, or resets that come faster than
		// dials would starve them all. Its lease alone does not show the flag.
		if w := p.queue.timely.oldest; w != nil && w.sequence < d.resetAt && p.excess() <= 0 && !t.hungUp {
			p.grant(w, s, s.lend()&^doomed, now)
			return
		}
	}
	p.place(s, now, false)
}

// house gives a new connection a slot, which the pool then holds.
func (p *Pool[T]) house(value T, t *tenant, now instant) *slot[T] {
	var s *slot[T]
	if n := len(p.vacancies); n > 0 {
		s, p.vacancies = p.vacancies[n-1], p.vacancies[:n-1]
	} else {
		s = &slot[T]{pool: p, index: uint32(len(p.slots))}
		p.stack.slots[s.index] = s
		p.slots = p.stack.slots[:s.index+1]
	}
	_, w := s.update(func(w word) word { return w.ownedBy(held) })
	s.value, s.tenant = value, t
	s.heard, s.released = now, now
	t.housedIn, t.opened, t.seenAs, t.seenAt = s.index, now, w.generation(), now
	p.open.Add(1)
	p.startAgeing(s, now)
	if t.hungUp {
		p.doom(s, closeBroken)
	}
	return s
}

// smoothed adds a sample to a moving average, which is zero before the first.
// It falls faster than it rises, since it is slow dials that are the freaks.
func smoothed(average, sample time.Duration) time.Duration {
	if sample < average {
		return (average + 3*sample) / 4
	}
	return (3*cmp.Or(average, sample) + sample) / 4
}
