package wm

import (
	"slices"
	"time"
)

const peakBuckets = 16

// A recentPeak is the maximum over a sliding period, in fixed space. It forgets
// a value after the period, and at most a sixteenth later.
type recentPeak struct {
	buckets     [peakBuckets + 1]int // newest first
	began       time.Time            // when the first value was added
	newestBegan time.Time            // when the newest bucket began
}

func (r *recentPeak) add(value int, now time.Time, period time.Duration) {
	if r.began.IsZero() {
		r.began, r.newestBegan = now, now
	}
	width := period/peakBuckets + 1
	if passed := now.Sub(r.newestBegan); passed >= width {
		n := int(min(passed/width, peakBuckets+1))
		copy(r.buckets[n:], r.buckets[:])
		clear(r.buckets[:n])
		r.newestBegan = now.Add(-(passed % width))
	}
	r.buckets[0] = max(r.buckets[0], value)
}

func (r *recentPeak) max() int { return slices.Max(r.buckets[:]) }
