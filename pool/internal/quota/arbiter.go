package quota

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A round's work grows with the number of routes, so the pause before it does too.
// See TestRoundsSlowDownAsRoutesMultiply.
const (
	// A new need gets a round at once, or after urgentPausePerRoute for each route beyond fewRoutes.
	fewRoutes           = 256
	urgentPausePerRoute = time.Microsecond
	// Other rounds keep roundPause apart, or pausePerRoute for each route if that is longer.
	roundPause    = 5 * time.Millisecond
	pausePerRoute = 10 * time.Microsecond
)

// An arbiter runs rounds from a timer, for as long as a route is in line or in debt. Quota.mu guards it.
type arbiter struct {
	alarm     clock.Alarm
	running   bool
	newNeed   bool // a route joined the line during the running round
	fruitless bool // the last round found nothing of what was wanted

	// A promise is a unit that a round has asked for and that has not yet begun to
	// come free: a route's debt, or an abandoned dial.
	promised   int
	promisedAt clock.Instant
	debtors    []*Member // all that may still owe
}

func (a *arbiter) promiseKept() { a.promised = max(0, a.promised-1) }

// scheduleRound needs q.mu.
func (q *Quota) scheduleRound(newNeed bool) {
	a := &q.arbiter
	if a.running {
		a.newNeed = true
		return
	}
	now := q.clock.Now()
	a.alarm.Set(now, now+pauseBeforeRound(len(q.holders)+q.line.Len(), newNeed && !a.fruitless))
}

func pauseBeforeRound(routes int, urgent bool) time.Duration {
	if urgent {
		return time.Duration(max(0, routes-fewRoutes)) * urgentPausePerRoute
	}
	return max(roundPause, time.Duration(routes)*pausePerRoute)
}

// arbitrate runs one round. It does not hold q.mu meanwhile, since a round locks pools.
func (q *Quota) arbitrate() {
	a := &q.arbiter
	q.mu.Lock()
	a.alarm.Clear()
	if a.running {
		q.mu.Unlock()
		return
	}
	a.running, a.newNeed = true, false
	r := q.newRound()
	forgiven := a.reviewDebts(len(r.needy) > 0)
	q.mu.Unlock()

	for _, m := range forgiven {
		m.route.Rebalance()
	}
	r.run()

	q.mu.Lock()
	defer q.mu.Unlock()
	a.running, a.fruitless = false, r.found == 0 && r.wanted > 0
	if q.line.Len() > 0 || len(a.debtors) > 0 {
		q.scheduleRound(a.newNeed)
	}
}

// reviewDebts forgets the debts that have been paid. If nobody needs units any more it
// cancels the rest, and returns their debtors.
func (a *arbiter) reviewDebts(needed bool) (forgiven []*Member) {
	a.debtors = slices.DeleteFunc(a.debtors, func(m *Member) bool {
		if !needed && m.owes.Swap(false) {
			forgiven = append(forgiven, m)
		}
		m.isDebtor = m.owes.Load()
		return !m.isDebtor
	})
	return forgiven
}
