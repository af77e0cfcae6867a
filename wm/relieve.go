package wm

import (
	"math"
	"time"
)

const (
	// The search ends once nobody has waited for this long.
	quietFor = 10 * time.Second
	// It ends sooner if only callers of low priority wait. A lower limit would take loans from them alone, and
	// if theirs are the long ones, the search would mistake that for a gain (TestLowWorkIsNoPressureToTheController).
	onlyLowFor = time.Second
	// The pool has stalled if no loan ends in the time in which stallLoans normally would. For stallMemory, the limit
	// then stays above the one that stalled. If the stall lasts for another stallEnds despite that, the search ends.
	stallLoans  = 12
	stallMemory = 2 * time.Minute
	stallEnds   = time.Second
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
	floor      int  // the lowest limit, for stallMemory from the last stall or loss of work
	floorSetAt time.Time
}

// start begins a search from a limit, given the present hold time.
func (r *relieveRule) start(o *observation, from int, hold float64, holds *holdTracker) {
	if lowest := r.lowest(o); lowest < o.highest && lowest <= from {
		s := newSearch(o, from, hold, holds)
		r.active, r.search, r.lifted = true, &s, false
		r.noQueue, r.onlyLow = streak{}, streak{}
		bounded := s.withinStep(*o)
		s.nextCycle(&bounded, lowest)
	}
}

// apply takes in a sample of the search. stalledFor is the time since a loan last ended.
func (r *relieveRule) apply(o *observation, todo *plan, stalledFor time.Duration) {
	s := new(search)
	*s, r.search = *r.search, s // A State is a value, so earlier ones keep the search as it was.
	bounded := s.withinStep(*o)
	r.advance(&bounded, todo, stalledFor)
	if todo.newLimit > s.record {
		s.record, s.recordAt = todo.newLimit, o.now
	}
}

func (r *relieveRule) advance(o *observation, todo *plan, stalledFor time.Duration) {
	s := r.search
	// Borrowers that need a second connection deadlock if the limit is too low, and only a higher one frees them.
	overdue := stalledFor - r.longestGap(o)
	stalled := o.excess() > 0 && overdue > 0
	if stalled && !r.lifted {
		r.floor, r.floorSetAt, r.lifted = o.limit+int(math.Ceil(swingAt(o.limit))), o.now, true
	}
	if s.loss.lost(o) {
		// The search goes on above the floor. If Grow took over, one of the pools on a server would take the others' share.
		r.floor, r.floorSetAt, s.loss = o.bounds.MaxConns, o.now, lossGuard{}
		s.nextCycle(o, r.floor)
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
		s.nextCycle(o, r.lowest(o))
	case !r.lifted:
		s.cycle.observe(o)
	}

	quiet := r.noQueue.lasted(o.Current.WaitingRequests == 0, o.now, quietFor)
	onlyLow := r.onlyLow.lasted(o.onlyLowWaits(), o.now, onlyLowFor)
	switch safe := max(s.cycle.high, o.bounds.MaxConns); {
	case r.lifted:
		r.active = !stalled || overdue < stallEnds
		todo.resize(o, safe, "no connection has been released for a while, which may be a deadlock")
	case quiet || onlyLow || s.done:
		r.active = false
		todo.resize(o, safe, "the overload has ended")
	default:
		todo.resize(o, s.limit(o), "callers keep queueing, with a mean hold time of %.3g s: comparing throughput at limits of %d and %d", s.hold, s.cycle.high, s.cycle.low)
	}
}

// longestGap returns how long a pool that is not stalled may go without a loan ending. That is a
// little over one hold time at least, since loans that began together may end together.
func (r *relieveRule) longestGap(o *observation) time.Duration {
	holds := min(max(stallLoans/float64(o.limit), longerHolds), 3)
	return max(time.Duration(holds*r.search.hold*float64(time.Second)), o.cfg.Interval+o.cfg.Interval/2)
}

func (r *relieveRule) lowest(o *observation) int {
	lowest := max(min(2, o.bounds.MaxConns), o.bounds.MinIdle)
	if o.since(r.floorSetAt) < stallMemory {
		return max(lowest, r.floor)
	}
	return lowest
}
