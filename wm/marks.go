package wm

// A zone is where utilisation lies against the marks.
type zone int

const (
	lowZone zone = iota
	middleZone
	highZone
)

// marksRule reports a mark once utilisation has stayed beyond it for Sustain. It
// makes events only, and no other rule waits for them.
type marksRule struct {
	latest    zone
	streak    streak // in the latest zone
	sustained zone   // the last zone in which utilisation stayed for Sustain
}

func (r *marksRule) apply(o *observation, todo *plan) {
	present := middleZone
	switch {
	case o.atHighMark(o.limit):
		present = highZone
	case o.atLowMark(o.peakActive, o.limit):
		present = lowZone
	}
	if present != r.latest {
		r.latest, r.streak = present, streak{}
	}
	if !r.streak.lasted(true, o.now, o.cfg.Sustain) || present == r.sustained {
		return
	}
	r.sustained = present
	switch present {
	case highZone:
		todo.add(EventHighMark, 0, "%d of %d connections in use is at or above the high mark of %v%%", o.peakActive, o.limit, o.cfg.HighMark)
	case lowZone:
		todo.add(EventLowMark, 0, "%d of %d connections in use is at or below the low mark of %v%%", o.peakActive, o.limit, o.cfg.LowMark)
	case middleZone:
	}
}

// reportedLow says whether an unused pool has no event left to report.
func (r *marksRule) reportedLow() bool { return r.sustained == lowZone }
