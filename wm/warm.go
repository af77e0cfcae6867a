package wm

import (
	"cmp"
	"time"
)

const (
	// In a small pool the mark is a connection or two from the top, and chance covers
	// that in one leap. So time spent with this few to spare counts towards Sustain.
	fewSpare = 5
	// After a failed dial, Warm sits out this many cooldowns.
	warmBackoff = 5
)

type warmState struct {
	pressure pressure
	stepped  time.Time
}

// applyWarm dials a step ahead when the open connections are nearly all in use.
func (t *turn) applyWarm() {
	w := &t.warm
	if !t.stays(&w.pressure, t.size, fewSpare) || !t.admitting() ||
		t.since(w.stepped) < t.cfg.GrowCooldown || t.since(t.last.failedAt) < times(warmBackoff, t.cfg.GrowCooldown) {
		return
	}
	if n := min(t.step(), cmp.Or(t.last.asked, t.limit)-t.size); n > 0 {
		w.stepped = t.now
		t.act(EventWarm, n, "%d of %d open connections in use is at or above the high mark", t.busiest, t.size)
	}
}
