package wm

import (
	"math"
	"time"
)

const (
	// The search ends once nobody has waited for this long (TestRelieveJudgesOverloadThatComesAndGoes).
	quietFor = 10 * time.Second
	// After a lower limit has done harm, the search avoids it for this long (TestRelieveReturnsToMaxConnsWhenALowerLimitStarvesCallers).
	cautionLasts = 2 * time.Minute
	// The pool has stalled if no loan ends in this many long holds (TestRelieveBacksOutOfADeadlockAndRemembersIt).
	stallHolds = 2
)

// relieveRule is Relieve. While callers keep queueing, it looks for the limit beyond which more connections
// get no more work done. It runs one [cycle] after another, and a [search] picks the limits of each.
type relieveRule struct {
	active  bool
	search  *search // large, and nil in the many pools that never need one
	harm    harmGuard
	noQueue streak
	onlyLow streak

	lifted     bool // loans have stalled, so the limit is at least MaxConns for the rest of this cycle
	floor      int  // the lowest limit, for cautionLasts from the last stall or loss of work
	floorSetAt time.Time
}

// start begins a search from a limit.
func (r *relieveRule) start(o *observation, from int, grow *growRule, tracker *holdTracker) {
	s := newSearch(o, max(from, r.lowest(o)), grow, tracker)
	r.active, r.search, r.lifted = true, &s, false
	r.noQueue, r.onlyLow = streak{}, streak{}
	bounded := s.withinStep(*o)
	s.nextCycle(&bounded, r.lowest(&bounded), tracker.spread(o))
}

// apply takes in a sample of the search.
func (r *relieveRule) apply(o *observation, todo *plan, tracker *holdTracker) {
	s := new(search)
	*s, r.search = *r.search, s // A State is a value, so earlier ones keep the search as it was.
	bounded := s.withinStep(*o)
	r.advance(&bounded, todo, tracker.spread(o), o.since(tracker.lastLoan))
	if todo.newLimit > s.record {
		s.record, s.recordAt = todo.newLimit, o.now
	}
}

// advance takes the spread of the recent holds, and the time since a loan last ended.
func (r *relieveRule) advance(o *observation, todo *plan, recent spread, stalledFor time.Duration) {
	s := r.search
	// Borrowers that need a second connection deadlock if the limit is too low, and only a higher one frees them.
	overdue := stalledFor - max(time.Duration(stallHolds*recent.long*float64(time.Second)), o.cfg.Interval)
	stalled := o.excess() > 0 && overdue > 0
	// In the first cycle the long holds may be yet to end, and so unknown. A stall at the highest limit is not the search's doing.
	if stalled && !r.lifted && s.from == 0 && o.limit < o.highest {
		r.floor, r.floorSetAt = o.limit+int(math.Ceil(swingAt(o.limit))), o.now
	}
	r.lifted = r.lifted || stalled
	if s.loss.lost(o) {
		// The search goes on above the floor. If Grow took over, one of the pools on a server would take the others' share.
		r.floor, r.floorSetAt, s.loss = o.bounds.MaxConns, o.now, lossGuard{}
		s.nextCycle(o, r.floor, recent)
		todo.resize(o, s.limit(o), "callers are timing out, and throughput is lower than it was at a higher limit")
		return
	}
	r.harm.observe(o, &s.cycle)
	s.cycle.spared = s.cycle.spared || s.cycle.high >= o.highest && r.harm.paused(o)
	switch {
	case s.cycle.over(o.now):
		if !r.lifted {
			s.judge(o)
		}
		r.lifted = stalled
		s.nextCycle(o, r.lowest(o), recent)
	case !r.lifted:
		s.cycle.observe(o)
	}

	quiet := r.noQueue.lasted(o.Current.WaitingRequests == 0, o.now, quietFor)
	// A lower limit would take loans from Low callers alone. If theirs are the long ones, that would look like a gain.
	onlyLow := r.onlyLow.lasted(o.onlyLowWaits(), o.now, s.cycle.half)
	switch safe := max(s.cycle.high, o.bounds.MaxConns); {
	case r.lifted:
		r.active = !stalled || overdue < o.cfg.GrowCooldown // After that, Grow may find a limit that ends the stall.
		todo.resize(o, safe, "no connection has been released for a while, which may be a deadlock")
	case quiet || onlyLow || s.done:
		r.active = false
		todo.resize(o, safe, "the overload has ended")
	default:
		todo.resize(o, s.limit(o), "callers keep queueing, with a typical hold time of %.3g s: comparing throughput at limits of %d and %d", s.hold, s.cycle.high, s.cycle.low)
	}
}

func (r *relieveRule) lowest(o *observation) int {
	lowest := max(min(2, o.bounds.MaxConns), o.bounds.MinIdle)
	if o.since(r.floorSetAt) < cautionLasts {
		return min(max(lowest, r.floor), o.highest)
	}
	return lowest
}
