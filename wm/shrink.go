package wm

import (
	"math"
	"time"
)

const (
	// If the pool grows within mistakeWithin × UnusedFor of a close, the close was a
	// mistake. Each mistake doubles the time for which demand is remembered, up to
	// longestMemory × UnusedFor, so that load with a longer period settles too.
	mistakeWithin = 8
	longestMemory = 16
	// Growth is a burst if more than this many callers wait, or the size rises to more than
	// double plus this many (TestOnlyTheFirstTwoOfRareBurstsFindThePoolCold).
	burstDials = 5
)

// shrinkRule is Shrink. It closes unneeded connections a step at a time, as far as
// [fallBackRule] lets it, and brings a raised limit down behind them. It goes by the
// highest demand of the last UnusedFor, so load that recurs within that closes nothing.
type shrinkRule struct {
	demand    recentPeak
	mistakes  int       // the closes in a row that growth followed
	lastClose time.Time // zero once that close has proved right or wrong

	lastStep, lastGrowth, lastBurst time.Time

	// highestSize is the most connections since the last close. One that is only
	// replaced does not exceed it, and so does not count as growth.
	highestSize int
	justClosed  bool // the last decision closed connections
	descending  bool // the pool is on its way down to what it needs
}

// observe takes in a sample. It returns the highest recent demand, and whether the pool has grown.
func (r *shrinkRule) observe(o *observation) (demand int, grew bool) {
	if !r.lastClose.IsZero() && o.since(r.lastClose) > times(mistakeWithin, o.cfg.UnusedFor) {
		r.lastClose, r.mistakes = time.Time{}, 0
	}
	if r.justClosed {
		r.highestSize, r.justClosed = min(r.highestSize, o.size), false
	}
	if grew = o.size > r.highestSize; grew {
		if !r.lastClose.IsZero() {
			r.lastClose, r.mistakes = time.Time{}, min(r.mistakes+1, longestMemory)
		}
		if o.size > 2*r.highestSize+burstDials || o.Window.Peak.WaitingRequests > burstDials {
			r.expectBurst(o)
		}
		r.lastGrowth, r.highestSize, r.descending = o.now, o.size, false
	}
	if o.peakActive == 0 && o.atMinimum() {
		r.highestSize = o.size
	}
	r.demand.add(o.peakActive, o.now, r.memory(o))
	return r.demand.max(), grew
}

// expectBurst makes the memory as long as the gap since the last burst. The callers of a burst all wait
// for dials, and if the memory only doubled each time, those of several more bursts would wait too.
func (r *shrinkRule) expectBurst(o *observation) {
	for rest := o.since(r.lastBurst); rest < times(longestMemory, o.cfg.UnusedFor) && r.memory(o) < rest; {
		r.mistakes++
	}
	r.lastBurst = o.now
}

// apply follows observe, for the same sample.
func (r *shrinkRule) apply(o *observation, todo *plan, target shrinkTarget, searching bool) {
	due := target.due && o.since(r.demand.began) >= o.cfg.UnusedFor
	demand := r.demand.max()
	// With fewer than this, the same demand would set off Warm or a refill to the minimums.
	needed := max(demand+o.bounds.MinIdle, o.bounds.MinConns, o.cfg.WarmSize(demand))
	r.descending = due && o.size > needed && (r.descending || o.size > needed+r.toleratedSurplus(o, needed))
	if o.since(r.lastStep) < o.cfg.ShrinkCooldown || todo.newLimit != 0 {
		return
	}
	// A lowered limit leaves its surplus open. Relieve may raise the limit again, so some is kept during a search.
	keep := max(o.limit, o.bounds.MinConns)
	if searching {
		keep = max(keep, o.cfg.WarmSize(demand))
	}
	if n := min(o.cfg.ShrinkStep, o.open()-keep, o.Current.IdleConnections-o.bounds.MinIdle); n > 0 {
		r.lastStep, r.lastClose, r.justClosed = o.now, o.now, true
		todo.add(EventDrain, n, "%d connections are open, which is more than the limit of %d", o.open(), o.limit)
		return
	}
	if !due || searching || o.Current.WaitingRequests > 0 {
		return
	}
	floor := max(target.floor, needed)
	if n := min(o.cfg.ShrinkStep, o.open()-floor, o.Current.IdleConnections); r.descending && n > 0 {
		r.lastStep, r.lastClose, r.justClosed = o.now, o.now, true
		todo.add(EventDrain, n, target.reason, demand, floor)
	}
	// The limit follows the size down, so that lowering it closes nothing.
	if to := max(o.limit-o.cfg.ShrinkStep, o.bounds.MaxConns, floor, o.size); to < o.limit && !o.pinned {
		r.lastStep = o.now
		todo.resize(o, to, target.reason, demand, floor)
	}
}

// memory returns for how long demand is remembered.
func (r *shrinkRule) memory(o *observation) time.Duration {
	return times(min(1<<r.mistakes, longestMemory), o.cfg.UnusedFor)
}

// toleratedSurplus returns how many connections beyond those needed the pool keeps without starting to shrink.
// The peak of independent requests varies by about its square root, and Warm
// overshoots by up to a step. Closing those would only have them dialled again.
func (r *shrinkRule) toleratedSurplus(o *observation, needed int) int {
	noise := math.Sqrt(float64(needed))
	switch {
	case r.demand.max() == 0:
		return 0
	case !r.lastClose.IsZero(): // demand is on its way down
		return int(noise)
	default:
		return o.step() + int(2*noise)
	}
}

// sameSizeFor returns how long the pool has neither grown nor shrunk.
func (r *shrinkRule) sameSizeFor(o *observation) time.Duration {
	return min(o.since(r.lastGrowth), o.since(r.lastStep))
}

// untilNextStep returns how long an unused pool can go without a sample.
func (r *shrinkRule) untilNextStep(o *observation) time.Duration {
	if wait := o.cfg.ShrinkCooldown - o.since(r.lastStep); wait > 0 {
		return wait
	}
	return min(o.cfg.ShrinkCooldown, r.memory(o)/peakBuckets)
}
