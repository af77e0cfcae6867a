package pool

import (
	"slices"
	"time"
)

// This file moves capacity to the hungry routes of a group at its overall limit.
// First it closes connections that lie unused, on any route. If that is not
// enough, routes give way to those that are clearly worse off.

const (
	roundPause = 5 * time.Millisecond
	// A connection that has been unused for this long is anyone's to take.
	spareAfter = 20 * time.Millisecond
	// A connection that has not been given up within this long is not counted on.
	pledgeLasts = 50 * time.Millisecond
)

// quota.mu guards an arbiter, except for debtors, which belongs to the running round.
type arbiter[T any] struct {
	alarm     alarm
	running   bool
	again     bool // a route became hungry during the running round
	fruitless bool // the last round found nothing of what was wanted
	pledged   int  // units that are on their way back
	pledgedAt instant
	debtors   []*share[T]
}

// A standing is a route's position at the start of a round.
type standing[T any] struct {
	share *share[T]
	rank  int
}

// callArbiter schedules a round: at once for a new need, unless the last one was in vain.
func (q *quota[T]) callArbiter(newNeed bool) {
	a, now := &q.arbiter, q.clock.now()
	switch {
	case a.running:
		a.again = true
	case newNeed && !a.fruitless:
		a.alarm.set(now, now)
	default:
		// A round's work grows with the routes, so its pause does too.
		a.alarm.set(now, now+max(roundPause, time.Duration(len(q.holders))*10*time.Microsecond))
	}
}

// arbitrate runs one round. It holds quota.mu only at either end, since it locks pools.
func (q *quota[T]) arbitrate() {
	a := &q.arbiter
	q.mu.Lock()
	a.alarm.clear()
	if a.running {
		q.mu.Unlock()
		return
	}
	a.running, a.again = true, false
	hungry, holders, want := q.standings()
	q.mu.Unlock()

	if len(hungry) == 0 {
		a.forgive()
	}
	found := q.reclaim(hungry, holders, want)

	q.mu.Lock()
	defer q.mu.Unlock()
	a.running, a.fruitless = false, found == 0 && want > 0
	if q.hungry.Len() > 0 || len(a.debtors) > 0 {
		q.callArbiter(a.again)
	}
}

// standings returns the hungry, poorest first; the holders, richest first; and
// how many units are wanted beyond those pledged.
func (q *quota[T]) standings() (hungry, holders []standing[T], want int) {
	now := q.clock.now()
	if now-q.arbiter.pledgedAt >= pledgeLasts {
		q.arbiter.pledged = 0
	}
	for s := range q.hungryRoutes {
		hungry = append(hungry, standing[T]{s, s.rank(now)})
		want += s.want
	}
	if want -= q.arbiter.pledged; want > 0 {
		for s := range q.holders {
			holders = append(holders, standing[T]{s, s.units})
		}
	}
	slices.SortStableFunc(hungry, func(a, b standing[T]) int { return a.rank - b.rank })
	slices.SortFunc(holders, func(a, b standing[T]) int { return b.rank - a.rank })
	return hungry, holders, want
}

func (q *quota[T]) reclaim(hungry, holders []standing[T], want int) (found int) {
	for _, h := range holders {
		if found < want {
			found += h.share.yield(func(p *Pool[T], now instant) int {
				return p.retireColdest(want-found, closeSurplus, func(s *slot[T]) bool { return s.unusedFor(now) >= spareAfter })
			})
		}
	}
	for _, giveWay := range []func(*Pool[T], instant) int{(*Pool[T]).giveUpUnneeded, (*Pool[T]).giveUpNextReleased} {
		for _, h := range holders {
			if found >= min(want, len(hungry)) {
				return found
			}
			if poor := hungry[found]; h.share != poor.share && (poor.rank == 0 || h.rank > poor.rank+1) {
				found += h.share.yield(giveWay)
			}
		}
	}
	return found
}

// yield has a route give up some units, and records the pledge.
func (s *share[T]) yield(how func(*Pool[T], instant) int) int {
	p, q := s.pool, s.quota
	p.mu.Lock()
	n := how(p, p.clock.now())
	if n == 0 {
		p.mu.Unlock()
		return 0
	}
	defer p.unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.arbiter.pledged += n
	q.arbiter.pledgedAt = q.clock.now()
	return n
}

// giveUpUnneeded gives up an idle connection, or a dial that is going nowhere.
// The last hope of a route's waiters is left alone, or slow dials would never end.
func (p *Pool[T]) giveUpUnneeded(now instant) int {
	if n := p.retireColdest(1, closeSurplus, nil); n > 0 {
		return n
	}
	for i, d := range slices.Backward(p.dialer.inFlight) {
		lastHope := i == 0 && p.open.Load() == 0 && p.queue.length > 0
		if !d.abandoned && !lastHope && now-d.started >= max(spareAfter, 2*p.dialer.takes.Load()) {
			d.abandon()
			return 1
		}
	}
	return 0
}

func (p *Pool[T]) giveUpNextReleased(instant) int {
	s := p.share
	if p.open.Load() == 0 || s.debt > 0 {
		return 0
	}
	s.debt = 1
	if !s.indebted {
		s.indebted = true
		s.quota.arbiter.debtors = append(s.quota.arbiter.debtors, s)
	}
	return 1
}

// forgive cancels the debts once nobody is hungry.
func (a *arbiter[T]) forgive() {
	for _, s := range a.debtors {
		s.pool.mu.Lock()
		s.debt, s.indebted = 0, false
		s.pool.unlock()
	}
	a.debtors = nil
}
