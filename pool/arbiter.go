package pool

import (
	"cmp"
	"slices"
	"time"
)

// This file moves capacity to the hungry routes of a group at its overall limit,
// in rounds. A round first takes what does nobody any good: dials that hang and
// connections that lie unused. If that is not enough, routes give way to those
// that are clearly worse off. Every move costs a dial, so the group's usual dial
// time is the measure of what is worth one.

const (
	roundPause = 5 * time.Millisecond
	fewRoutes  = 256
	// A unit that was promised is not counted on for longer than this, nor one
	// whose connection is closing for longer than stalledAfter.
	promiseLasts = 50 * time.Millisecond
)

// quota.mu guards an arbiter, except for debtors, which belongs to the running round.
type arbiter[T any] struct {
	alarm      alarm
	running    bool
	again      bool // a route became hungry during the running round
	fruitless  bool // the last round found nothing of what was wanted
	promised   int  // debts and abandoned dials
	promisedAt instant
	debtors    []*share[T]
}

func (a *arbiter[T]) promiseKept() { a.promised = max(0, a.promised-1) }

// callArbiter schedules a round: at once for a new need, unless the last one was in vain.
func (q *quota[T]) callArbiter(newNeed bool) {
	a, now := &q.arbiter, q.clock.now()
	// A round's work grows with the routes, so its pause does too.
	routes := len(q.holders) + q.hungry.Len()
	switch {
	case a.running:
		a.again = true
	case newNeed && !a.fruitless:
		a.alarm.set(now, now+time.Duration(max(0, routes-fewRoutes))*time.Microsecond)
	default:
		a.alarm.set(now, now+max(roundPause, time.Duration(routes)*10*time.Microsecond))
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
	r := q.newRound()
	q.mu.Unlock()

	if len(r.hungry) == 0 {
		a.forgive()
	}
	a.debtors = slices.DeleteFunc(a.debtors, func(s *share[T]) bool { return s.pool.gate.has(closed) })
	r.run()

	q.mu.Lock()
	defer q.mu.Unlock()
	a.running, a.fruitless = false, r.found == 0 && r.want > 0
	if q.hungry.Len() > 0 || len(a.debtors) > 0 {
		q.callArbiter(a.again)
	}
}

// forgive cancels the debts once nobody is hungry.
func (a *arbiter[T]) forgive() {
	for _, s := range a.debtors {
		s.pool.mu.Lock()
		s.owes, s.indebted = false, false
		s.pool.unlock()
	}
	a.debtors = nil
}

func (q *quota[T]) newRound() *round[T] {
	now := q.clock.now()
	r := &round[T]{dialTakes: q.dialTakes, overAllowance: q.suspected - q.allowance}
	admitted := q.suspected
	for s := range q.hungryRoutes {
		if s.suspect {
			if admitted++; admitted > q.allowance {
				r.suspectsWait = true
				continue
			}
		}
		r.hungry = append(r.hungry, standing[T]{s, q.rank(s, now), now-s.hungrySince >= q.dialTakes})
		r.want += s.want
	}
	if now-q.arbiter.promisedAt >= promiseLasts {
		q.arbiter.promised = 0
	}
	coming := q.arbiter.promised
	if len(r.hungry) > 0 && now-max(q.passedAt, r.hungry[0].share.hungrySince) < stalledAfter {
		coming += q.closing
	}
	r.suspectsWait = r.suspectsWait && q.arbiter.promised == 0
	if r.want -= coming; r.want > 0 || r.suspectsWait {
		for s := range q.holders {
			r.holders = append(r.holders, standing[T]{share: s, rank: s.units})
		}
	}
	slices.SortStableFunc(r.hungry, func(a, b standing[T]) int { return cmp.Compare(a.rank, b.rank) })
	slices.SortFunc(r.holders, func(a, b standing[T]) int { return cmp.Compare(b.rank, a.rank) })
	r.unserved = r.hungry[min(coming, len(r.hungry)):]
	return r
}
