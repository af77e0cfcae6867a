package pool

import (
	"container/list"
	"errors"
	"slices"
	"time"
)

var errGroupFull = errors.New("the group is at its overall limit")

// A share is a route's part of its group's overall limit. Each connection that
// is open, opening or closing holds one unit. A pool that stands alone has a nil
// share, which allows everything. The methods are called with Pool.mu held.
type share[T any] struct {
	quota *quota[T]
	pool  *Pool[T]

	// Guarded by Pool.mu.
	asked    bool    // take failed during this balance
	engaged  bool    // it is in the hungry list, or may have credit
	owes     bool    // a connection, for another route's sake
	indebted bool    // it is among the arbiter's debtors
	turnFrom instant // when it last went from no connection to one
	cutShort int     // how often its last dial was taken from it since one worked
	waits    int64   // Totals.Waits at the last take
	dormant  bool    // about to be dropped, so not to be refilled
	calls    int64   // at the last prune
	usedAt   instant // on the group's clock

	// Guarded by quota.mu, and on its clock.
	units       int // credit included
	credit      int // units given to it that it has yet to use
	want        int
	suspect     bool // it has no connection, and its dials fail or hang
	hungry      *list.Element
	hungrySince instant
	starvesAt   instant // unless its queue moves
}

func (s *share[T]) locked(f func(*quota[T])) {
	if s != nil {
		s.quota.mu.Lock()
		defer s.quota.mu.Unlock()
		f(s.quota)
	}
}

// take gets a unit for a waiter's dial. Failing that, it asks for want of them,
// and the pool is rebalanced when one comes.
func (s *share[T]) take(want int) bool {
	got := true
	s.locked(func(q *quota[T]) {
		s.dormant = false
		if s.credit > 0 {
			s.credit--
		} else if got = q.takeFree(s); !got {
			s.ask(want)
		}
	})
	return got
}

func (s *share[T]) ask(want int) {
	q, p := s.quota, s.pool
	// A route that has yet to show that it is alive displaces one connection, not fifty.
	if p.open.Load() == 0 {
		if want = 1; len(p.dialer.inFlight) > 0 {
			return
		}
	}
	s.asked, s.engaged, s.want = true, true, want
	now := q.clock.now()
	if s.hungry == nil || s.waits != p.totals.Waits {
		s.waits, s.starvesAt = p.totals.Waits, now+starvingAfter
		if holds := p.queue.holds.latest; len(holds) > 0 {
			s.starvesAt += 2 * slices.Max(holds)
		}
	}
	if s.hungry == nil {
		s.hungry, s.hungrySince = q.hungry.PushBack(s), now
		q.callArbiter(true)
	}
}

// takeSpare gets a unit for a dial that nobody waits for, if no other route needs it.
func (s *share[T]) takeSpare() bool {
	got := true
	s.locked(func(q *quota[T]) { got = !s.dormant && q.takeFree(s) })
	return got
}

// settle ends a balance: a route that did not ask again needs nothing more.
func (s *share[T]) settle() {
	if s == nil || !s.engaged {
		return
	}
	if s.engaged, s.asked = s.asked, false; s.engaged {
		return
	}
	s.locked(func(q *quota[T]) {
		q.sate(s)
		for ; s.credit > 0; s.credit-- {
			q.passOn(s)
		}
	})
}

func (s *share[T]) dialed(took time.Duration, now instant) {
	s.locked(func(q *quota[T]) {
		q.dialTakes = smoothed(q.dialTakes, took)
		q.setSuspect(s, false)
		if s.cutShort = 0; s.pool.open.Load() == 0 {
			s.turnFrom = now
		}
	})
}

func (s *share[T]) dialFailed(abandoned bool) {
	s.locked(func(q *quota[T]) {
		if abandoned {
			q.arbiter.promiseKept()
		} else if s.pool.open.Load() == 0 {
			q.setSuspect(s, true)
		}
		q.passOn(s)
	})
}

// retiring counts a connection that is on its way out, for whatever reason, against the debt.
func (s *share[T]) retiring() {
	s.locked(func(q *quota[T]) {
		q.closing++
		if s.owes {
			s.owes = false
			q.arbiter.promiseKept()
		}
	})
}

func (s *share[T]) vacated() {
	s.locked(func(q *quota[T]) {
		q.closing--
		q.passOn(s)
	})
}

func (s *share[T]) owed() int {
	if s != nil && s.owes {
		return 1
	}
	return 0
}

// obstacle explains a wait that the route's own figures do not.
func (s *share[T]) obstacle() error {
	if s != nil && s.engaged {
		return errGroupFull
	}
	return nil
}

// stepPause keeps a group's controllers to 10,000 steps a second between them.
func (s *share[T]) stepPause() (pause time.Duration) {
	s.locked(func(q *quota[T]) { pause = time.Duration(len(q.holders)) * 100 * time.Microsecond })
	return pause
}
