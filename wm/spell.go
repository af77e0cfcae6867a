package wm

import "time"

// A spell is a stretch of time in which some condition has held at every sample.
type spell struct{ began time.Time }

// lasted extends or ends the spell, and says whether it is at least d long.
func (s *spell) lasted(holds bool, now time.Time, d time.Duration) bool {
	if !holds {
		s.began = time.Time{}
		return false
	}
	if s.began.IsZero() {
		s.began = now
	}
	return now.Sub(s.began) >= d
}

const (
	// Demand comes and goes from one sample to the next. It "stays" at the high
	// mark if it keeps coming back there within this time.
	longestLull = 2 * time.Second
	// Steady load has rare peaks too. So once a pool has kept its size for
	// settledAfter, demand must spend settledSustain at the mark, or else take
	// most of the headroom.
	settledAfter   = time.Minute
	settledSustain = 2 * time.Second
)

// A pressure is a spell at the high mark, with lulls allowed.
type pressure struct {
	spell  spell
	high   bool // at the last sample
	highAt time.Time
	total  time.Duration // at the mark
}

// stays notes whether demand is at the high mark of size, and says whether it has
// stayed there. Demand that leaves no more than few to spare keeps the spell going too.
func (t *turn) stays(p *pressure, size, few int) bool {
	if !p.high && t.since(p.highAt) > longestLull {
		p.spell, p.total = spell{}, 0
	}
	atMark, spare := t.atHighMark(size), size-t.busiest
	if p.high = t.busiest >= 1 && (atMark || spare <= few); !p.high {
		return false
	}
	p.highAt = t.now
	lasted := p.spell.lasted(true, t.now, t.cfg.Sustain)
	if !atMark {
		return false
	}
	p.total += min(t.elapsed, t.cfg.Interval)
	settled := min(t.since(t.shrink.grew), t.since(t.shrink.stepped)) >= settledAfter
	routine := settled && p.total < settledSustain && spare > share((100-t.cfg.HighMark)/4, size)
	return lasted && !routine
}
