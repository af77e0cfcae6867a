package wm

// A zone is where utilisation lies against the marks.
type zone int

const (
	lowZone zone = iota
	middleZone
	highZone
)

type zoneState struct {
	latest  zone
	spell   spell // of latest
	settled zone  // the last one that lasted
}

// markCrossings reports a mark once utilisation has stayed beyond it for Sustain.
func (t *turn) markCrossings() {
	z, present := &t.zone, middleZone
	switch {
	case t.atHighMark(t.limit):
		present = highZone
	case t.atLowMark(t.busiest, t.limit):
		present = lowZone
	}
	if present != z.latest {
		z.latest, z.spell = present, spell{}
	}
	if !z.spell.lasted(true, t.now, t.cfg.Sustain) || present == z.settled {
		return
	}
	z.settled = present
	switch present {
	case highZone:
		t.act(EventHighMark, 0, "%d of %d connections in use is at or above the high mark of %v%%", t.busiest, t.limit, t.cfg.HighMark)
	case lowZone:
		t.act(EventLowMark, 0, "%d of %d connections in use is at or below the low mark of %v%%", t.busiest, t.limit, t.cfg.LowMark)
	case middleZone:
	}
}
