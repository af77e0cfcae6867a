package pool

import (
	"math/bits"
	"slices"
	"time"
)

// A round is one pass of the arbiter, on a snapshot of the quota.
type round[T any] struct {
	hungry   []standing[T] // poorest first, without the suspects that the allowance has no room for
	unserved []standing[T] // those of them to whom nothing is on its way
	holders  []standing[T] // richest first

	want, found   int
	dialTakes     time.Duration
	overAllowance int
	suspectsWait  bool
	sawIdle       bool
}

type standing[T any] struct {
	share   *share[T]
	rank    int
	lasting bool // it has been hungry for as long as a dial takes
}

func (r *round[T]) run() {
	for _, take := range []func(*Pool[T], instant){r.takeStalled, r.takeUnused} {
		for _, h := range r.holders {
			if r.found < r.want || r.suspectsWait {
				h.share.pool.visit(take)
			}
		}
	}
	for _, h := range r.holders {
		if r.found >= len(r.unserved) {
			break
		}
		poor := r.unserved[r.found]
		if h.share != poor.share && (poor.rank == rankNothing || poor.lasting && h.rank > poor.rank+1) {
			h.share.pool.visit(r.takeFairShare)
		}
	}
	if !r.sawIdle && r.want > 0 {
		for _, h := range r.hungry {
			// Its own limit leaves room that the group does not have.
			if p := h.share.pool; p.cfg.MaxWaiters != 0 {
				p.visit(func(*Pool[T], instant) { p.trimQueue(len(p.dialer.inFlight)) })
			}
		}
	}
}

func (p *Pool[T]) visit(f func(*Pool[T], instant)) {
	p.mu.Lock()
	defer p.unlock()
	f(p, p.clock.now())
}

// takeStalled abandons the route's dials that hang. If that leaves its waiters
// no hope, the route is a suspect. Within their allowance, suspects get longer
// tries now and then (1, 4, 1, 16, 1, 4, 1, 32 times as long): one that is only far
// away does get through, and a dead one seldom keeps a unit for long.
func (r *round[T]) takeStalled(p *Pool[T], now instant) {
	s := p.share
	for i, d := range slices.Backward(p.dialer.inFlight) {
		patience := max(probeEvery, 4*r.dialTakes, 4*p.dialer.takes.Load())
		if r.dialTakes == 0 {
			patience = 2 * stalledAfter // nothing to call it slow against
		}
		dead := p.open.Load() == 0
		if dead && i == 0 && (r.overAllowance <= 0 || r.dialTakes == 0) {
			patience <<= min(2*bits.TrailingZeros(uint(s.cutShort+1)), 5)
		}
		wanted := r.found < r.want || r.suspectsWait && dead
		if !wanted || d.abandoned || now-d.started < patience {
			continue
		}
		d.abandon()
		r.promise(s)
		if dead {
			if i == 0 {
				s.cutShort++
			}
			s.locked(func(q *quota[T]) {
				q.setSuspect(s, true)
				r.overAllowance = q.suspected - q.allowance - q.arbiter.promised
			})
			r.suspectsWait = r.suspectsWait && r.found <= r.want
		}
	}
}

func (r *round[T]) takeUnused(p *Pool[T], now instant) {
	r.sawIdle = r.sawIdle || p.active() < int(p.open.Load())
	r.found += p.retireColdest(r.want-r.found, closeSurplus, func(s *slot[T]) bool {
		return s.unusedFor(now) >= max(time.Millisecond, 4*r.dialTakes)
	})
}

// takeFairShare has the route give up the next connection that is free. Its
// only one it keeps for a turn, or routes that outnumber the units would dial for every call.
func (r *round[T]) takeFairShare(p *Pool[T], now instant) {
	s, open := p.share, p.open.Load()
	if open == 0 || s.owes || open == 1 && now-s.turnFrom < min(20*r.dialTakes, time.Second) {
		return
	}
	s.owes = true
	r.promise(s)
	if !s.indebted {
		s.indebted = true
		s.quota.arbiter.debtors = append(s.quota.arbiter.debtors, s)
	}
}

func (r *round[T]) promise(s *share[T]) {
	r.found++
	s.locked(func(q *quota[T]) {
		q.arbiter.promised++
		q.arbiter.promisedAt = q.clock.now()
	})
}
