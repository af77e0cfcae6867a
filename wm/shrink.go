package wm

import (
	"math"
	"time"
)

// This file holds Shrink and Fall back. Both judge by the highest demand in a
// memory of UnusedFor, so load that recurs within it closes nothing.

const (
	// Growth within this many UnusedFor of a close shows that the close was a
	// mistake. Each mistake doubles the memory, up to this many UnusedFor, so that
	// load with a longer period settles too.
	regretWithin  = 8
	longestMemory = 16
)

type shrinkState struct {
	demand  recentPeak
	regrets int
	closed  time.Time // the last close, until it is regretted or has proved right
	stepped time.Time

	grew time.Time

	// Since then.
	peakSize, peakLimit int
	stable              spell // at the fallback level
	released            bool  // from the fallback level

	// size is the most there has been since the last close. A connection that is
	// only replaced does not exceed it, and so is not growth.
	size       int
	justClosed bool
	closing    bool // on the way down to the reserve
}

func (t *turn) applyShrink() {
	s := &t.shrink
	t.noteGrowth()
	s.demand.add(t.busiest, t.now, t.memory())
	if t.busiest == 0 && t.nothingToShrink() {
		s.size, s.peakSize, s.peakLimit, s.released = t.size, t.size, t.limit, false
	}

	floor, reason, due := t.shrinkTarget()
	reserve := t.reserve()
	floor = max(floor, reserve)
	s.closing = due && t.size > reserve && (s.closing || t.size > reserve+t.slack(reserve))
	if !due || t.since(s.stepped) < t.cfg.ShrinkCooldown || t.last.asked != 0 || t.Current.WaitingRequests > 0 {
		return
	}
	if n := min(t.cfg.ShrinkStep, t.open()-floor, t.Current.IdleConnections); s.closing && n > 0 {
		s.stepped, s.closed, s.justClosed = t.now, t.now, true
		t.act(EventDrain, n, reason, s.demand.max(), floor)
	}
	// The limit follows the size down, so that lowering it closes nothing.
	if to := max(t.limit-t.cfg.ShrinkStep, t.bounds.MaxConns, floor, t.size); to < t.limit && !t.pinned {
		s.stepped = t.now
		t.resize(to, reason, s.demand.max(), floor)
	}
}

// shrinkTarget says whether the pool is to shrink, how far, and why.
func (t *turn) shrinkTarget() (floor int, reason string, due bool) {
	s := &t.shrink
	demand := s.demand.max()
	level := max(share(t.cfg.LowMark, s.peakLimit), share(t.cfg.FallbackPercent, s.peakSize))
	if s.stable.lasted(demand < level && t.size <= level, t.now, t.cfg.StablePeriod) {
		s.released = true
	}
	if t.since(s.demand.began) < t.cfg.UnusedFor {
		return 0, "", false
	}
	// Against the limit as it was, or lowering it would raise utilisation and halt the descent.
	if s.released && t.atLowMark(demand, s.peakLimit) {
		return 0, "at most %d in use lately is at or below the low mark: shrinking to %d", true
	}
	return level, "at most %d in use lately: falling back to %d", demand < level
}

func (t *turn) noteGrowth() {
	s := &t.shrink
	if !s.closed.IsZero() && t.since(s.closed) > times(regretWithin, t.cfg.UnusedFor) {
		s.closed, s.regrets = time.Time{}, 0
	}
	if s.justClosed {
		s.size, s.justClosed = min(s.size, t.size), false
	}
	s.peakLimit = max(s.peakLimit, t.limit)
	if t.pinned {
		s.peakLimit = t.limit
	}
	if t.size <= s.size {
		return
	}
	if !s.closed.IsZero() {
		s.closed, s.regrets = time.Time{}, min(s.regrets+1, longestMemory)
	}
	if s.released {
		s.peakSize, s.peakLimit = 0, t.limit
	}
	s.grew, s.size, s.peakSize = t.now, t.size, max(s.peakSize, t.size)
	s.stable, s.released, s.closing = spell{}, false, false
}

func (t *turn) memory() time.Duration {
	return times(min(1<<t.shrink.regrets, longestMemory), t.cfg.UnusedFor)
}

// reserve returns the fewest connections with which recent demand would set off
// neither Warm nor a refill to the minimums.
func (t *turn) reserve() int {
	demand := t.shrink.demand.max()
	return max(demand+t.bounds.MinIdle, t.bounds.MinConns, t.cfg.WarmSize(demand))
}

// slack returns the surplus that is left alone. Chance moves the peak of
// independent requests by about its square root, and Warm overshoots by up to a step.
func (t *turn) slack(reserve int) int {
	chance := math.Sqrt(float64(reserve))
	switch {
	case t.shrink.demand.max() == 0:
		return 0
	case !t.shrink.closed.IsZero(): // demand is on its way down
		return int(chance)
	default:
		return t.step() + int(2*chance)
	}
}

func (t *turn) nothingToShrink() bool {
	return t.size <= max(t.bounds.MinIdle, t.bounds.MinConns) && (t.limit <= t.bounds.MaxConns || t.pinned)
}

// untilShrink returns how long an unused pool can go without a look.
func (t *turn) untilShrink() time.Duration {
	if wait := t.cfg.ShrinkCooldown - t.since(t.shrink.stepped); wait > 0 {
		return wait
	}
	return min(t.cfg.ShrinkCooldown, t.memory()/peakBuckets)
}
