package wm

import (
	"cmp"
	"time"
)

// After a failed dial, Warm sits out this many cooldowns.
const warmBackoff = 5

type warmState struct {
	pressure pressure
	stepped  time.Time
}

// applyWarm dials a step ahead when the open connections are nearly all in use.
func (t *turn) applyWarm() {
	w := &t.warm
	if !t.stays(&w.pressure, t.size) || !t.admitting() ||
		t.since(w.stepped) < t.cfg.GrowCooldown || t.since(t.last.failedAt) < times(warmBackoff, t.cfg.GrowCooldown) {
		return
	}
	if n := min(t.step(), cmp.Or(t.last.asked, t.limit)-t.size); n > 0 {
		w.stepped = t.now
		t.act(EventWarm, n, "%d of %d open connections in use is at or above the high mark", t.busiest, t.size)
	}
}
