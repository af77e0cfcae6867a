package wm

// fallBackRule is Fall back. Load that has just peaked often comes back, so the rule
// stops a shrinking pool at the fallback level, a share of its peak size. Only after
// StablePeriod there may Shrink go on down. It closes nothing itself: it tells Shrink
// how far to go.
type fallBackRule struct {
	// These are the highest since the pool last began to grow.
	peakSize, peakLimit int

	atLevel   streak // with size and demand down to the fallback level
	pauseOver bool   // that streak has lasted StablePeriod
}

// A shrinkTarget says how far a pool may shrink, and why.
type shrinkTarget struct {
	due    bool // demand is low enough to shrink at all
	floor  int
	reason string // a format that takes the demand and the floor
}

// apply takes the highest recent demand, and whether the pool has just grown.
func (r *fallBackRule) apply(o *observation, demand int, grew bool) shrinkTarget {
	r.trackPeaks(o, grew)
	level := max(percentOf(o.cfg.LowMark, r.peakLimit), percentOf(o.cfg.FallbackPercent, r.peakSize))
	if r.atLevel.lasted(demand < level && o.size <= level, o.now, o.cfg.StablePeriod) {
		r.pauseOver = true
	}
	// The low mark is that of the peak limit. With the present one, each step down
	// would raise utilisation, and the pool would stop part way.
	if r.pauseOver && o.atLowMark(demand, r.peakLimit) {
		return shrinkTarget{due: true, reason: "the recent peak of %d in use is at or below the low mark: shrinking to %d"}
	}
	return shrinkTarget{due: demand < level, floor: level, reason: "the recent peak is %d in use: shrinking to the fallback level of %d"}
}

func (r *fallBackRule) trackPeaks(o *observation, grew bool) {
	r.peakLimit = max(r.peakLimit, o.limit)
	if o.pinned {
		r.peakLimit = o.limit
	}
	if grew {
		if r.pauseOver { // the old peak is past, and a new one begins
			r.peakSize, r.peakLimit = 0, o.limit
		}
		r.peakSize, r.atLevel, r.pauseOver = max(r.peakSize, o.size), streak{}, false
	}
	if o.peakActive == 0 && o.atMinimum() {
		r.peakSize, r.peakLimit, r.pauseOver = o.size, o.limit, false
	}
}
