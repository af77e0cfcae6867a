package wm

import (
	"cmp"
	"time"
)

const (
	// In a small pool the high mark is a connection or two from the top, and random
	// load crosses that gap within one sample. So time with at most warmSpare connections unused
	// counts towards Sustain.
	warmSpare = 5
	// After a failed dial, Warm waits for this many cooldowns (TestWarmBacksOffAfterAFailedDial).
	warmBackoff = 5
)

// warmRule is Warm. It dials a step ahead of demand when nearly all the open
// connections are in use, so that callers do not wait for a dial.
type warmRule struct {
	pressure pressure
	lastStep time.Time
}

func (r *warmRule) apply(o *observation, todo *plan, admitting bool, sameSizeFor time.Duration) {
	cooldown := o.cfg.GrowCooldown
	if !r.pressure.sustained(o, o.size, warmSpare, sameSizeFor) || !admitting ||
		o.since(r.lastStep) < cooldown || o.since(o.dialFailedAt) < times(warmBackoff, cooldown) {
		return
	}
	if n := min(o.step(), cmp.Or(todo.newLimit, o.limit)-o.size); n > 0 {
		r.lastStep = o.now
		todo.add(EventWarm, n, "%d of %d open connections in use is at or above the high mark", o.peakActive, o.size)
	}
}
