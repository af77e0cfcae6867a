package pool

import "container/list"

// A share is a route's part of its group's overall limit. Each connection that
// is open, opening or closing holds one unit. A pool that stands alone has a nil
// share, which allows everything. The methods are called with Pool.mu held.
type share[T any] struct {
	quota *quota[T]
	pool  *Pool[T]

	// Guarded by Pool.mu.
	asked    bool    // take failed during this balance
	engaged  bool    // it is in the hungry list, or may have credit
	debt     int     // connections to close for another route's sake
	indebted bool    // it is in the arbiter's debtors
	dormant  bool    // about to be dropped, so not to be refilled
	waits    int64   // Totals.Waits at the last take
	calls    int64   // at the last prune
	usedAt   instant // on the group's clock

	// Guarded by quota.mu.
	units    int // credit included
	credit   int // units given to it that it has yet to use
	want     int
	progress instant // when its queue last moved
	hungry   *list.Element
}

// take gets a unit for a waiter's dial. Failing that, it asks for want of them,
// and the pool is rebalanced when one comes.
func (s *share[T]) take(want int) bool {
	if s == nil {
		return true
	}
	s.dormant = false
	q, p := s.quota, s.pool
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.credit > 0 {
		s.credit--
		return true
	}
	if q.takeFree(s) {
		return true
	}
	// A route that has yet to show that it is alive displaces one connection, not fifty.
	if p.open.Load() == 0 {
		if want = 1; len(p.dialer.inFlight) > 0 {
			return false
		}
	}
	s.asked, s.engaged, s.want = true, true, want
	if s.hungry == nil || s.waits != p.totals.Waits {
		s.progress, s.waits = q.clock.now(), p.totals.Waits
	}
	if s.hungry == nil {
		s.hungry = q.hungry.PushBack(s)
		q.callArbiter(true)
	}
	return false
}

// takeSpare gets a unit for a dial that nobody waits for, if no other route needs it.
func (s *share[T]) takeSpare() bool {
	if s == nil {
		return true
	}
	s.quota.mu.Lock()
	defer s.quota.mu.Unlock()
	return !s.dormant && s.quota.takeFree(s)
}

func (s *share[T]) give() {
	if s == nil {
		return
	}
	s.quota.mu.Lock()
	defer s.quota.mu.Unlock()
	s.quota.passOn(s)
}

// settle ends a balance: a route that did not ask again needs nothing more.
func (s *share[T]) settle() {
	if s == nil || !s.engaged {
		return
	}
	q := s.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if !s.asked {
		s.engaged = false
		q.sate(s)
		for ; s.credit > 0; s.credit-- {
			q.passOn(s)
		}
	}
	s.asked = false
}

func (s *share[T]) owed() int {
	if s == nil {
		return 0
	}
	return s.debt
}

// repay counts a connection that is being closed, for whatever reason, against the debt.
func (s *share[T]) repay() {
	if s != nil {
		s.debt = 0
	}
}
