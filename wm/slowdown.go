package wm

import (
	"math"
	"time"
)

const (
	// A slowdown begins when holds have grown by this factor (TestRelieveTakesBackACutThatShortensNoHold).
	slowdownFrom = 1.5
	// A cut divides the limit by the growth in hold times to the power of cutPower. That is less than the whole growth,
	// because an overloaded server also wastes work (fleet).
	cutPower = 0.7
	// A cut has this many cycles to shorten the holds, because the other pools on the server may cut a cycle later (fleet).
	// It has as many hold times too, because the loans from before it must end first (slow_surge).
	cutPatience = 2
)

// A slowdown is a time in which holds are much longer than usual. Either the server is overloaded, and the limit must
// fall far and at once, or the work is slower, and a lower limit does only harm. One wide swing tells which.
// That test can be wrong, so a cut that does not shorten the holds is undone (longer_holds_few).
type slowdown struct {
	// limit, hold and at are those of the test.
	limit, hold float64
	at          time.Time
	// cycles counts from the test. It is zero if there is no slowdown.
	cycles int
}

func (s *search) slowedDown() bool { return s.hold > slowdownFrom*s.usual }

// judgeSlowdown cuts the limit, or accepts the longer holds, or waits for the last cut to take effect.
func (s *search) judgeSlowdown(o *observation, surplus float64) {
	c, d := &s.cycle, &s.slowdown
	if d.cycles == 0 {
		d.limit, d.hold, d.at = float64(c.high), s.hold, o.now
	}
	inVain := d.cycles > 0 && s.hold*longerHolds > d.hold
	d.cycles++
	overdue := d.cycles > cutPatience && o.since(d.at).Seconds() > cutPatience*s.hold

	switch {
	case surplus > c.noise() || inVain && overdue:
		if inVain {
			s.level = max(s.level, d.limit)
		} else {
			s.level *= math.Exp(min(surplus, c.width()))
		}
		s.usual, s.trend, d.cycles = max(s.hold, d.hold), clearTrend, 0
	case !inVain:
		low := float64(c.low) * math.Pow(s.usual/s.hold, cutPower)
		// The server can do at least what it did while overloaded. If holds stay long, it has slowed further.
		if d.cycles <= cutPatience+1 {
			low = max(low, d.limit*s.usual/d.hold)
		}
		s.level, s.trend = low+swingAt(int(low)), 0
	}
}

// giveBack lowers the level when holds have become much shorter, to what does the same work. A pool that kept a
// high limit while the others on its server cut theirs would otherwise keep their share (fleet).
func (s *search) giveBack(o *observation, holdBefore float64, limitBefore int) {
	if fall := holdBefore / s.hold; fall > slowdownFrom {
		needed := max(float64(o.bounds.MaxConns), float64(limitBefore)/fall)
		s.level = min(s.level, needed+swingAt(o.bounds.MaxConns))
		s.usual, s.trend = min(s.usual, s.hold), 0
	}
}
