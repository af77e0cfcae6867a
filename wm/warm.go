package wm

import "time"

const (
	// Demand in a small pool comes and goes between samples. It still "stays" at
	// the mark if it keeps coming back within this time.
	warmLull = 2 * time.Second
	// After a failed dial, Warm sits out this many cooldowns.
	warmBackoff = 5
)

type warmState struct {
	spell   spell
	high    bool // at the last sample
	highAt  time.Time
	stepped time.Time
}

// applyWarm dials a step ahead when the open connections are nearly all in use.
func (t *turn) applyWarm() {
	w := &t.warm
	if !w.high && t.since(w.highAt) > warmLull {
		w.spell = spell{}
	}
	if w.high = t.busiest >= 1 && t.atHighMark(t.size); !w.high {
		return
	}
	w.highAt = t.now
	if !w.spell.lasted(true, t.now, t.cfg.Sustain) || !t.admitting() ||
		t.since(w.stepped) < t.cfg.GrowCooldown || t.since(t.last.failedAt) < times(warmBackoff, t.cfg.GrowCooldown) {
		return
	}
	limit := t.limit
	if t.last.asked != 0 {
		limit = t.last.asked
	}
	if n := min(t.step(), limit-t.size); n > 0 {
		w.stepped = t.now
		t.act(EventWarm, n, "%d of %d open connections in use is at or above the high mark", t.busiest, t.size)
	}
}
