package wm

import "math"

const (
	// A slowdown begins when hold times have grown by this factor.
	slowdownFrom = 1.5
	// The cycle that tests it lowers the limit by this share, so that even a few dozen loans give an answer.
	testSwing = 0.35
	// The limit is not cut if the logarithm of the odds of spare capacity is above roomOdds. It rises in full only
	// from sureOdds, since a pool that rose by chance would make the cuts of the others on its server look useless (fleet).
	roomOdds, sureOdds = 2.8, 10
	// A cut divides the limit by the growth in hold times to the power of cutPower. That is less than the whole growth,
	// because an overloaded server also wastes work (knee_falls). It leaves deepestCut of the limit at least.
	cutPower, deepestCut = 0.7, 0.25
	// A cut has helped once hold times have fallen by the fall in the limit to this power. It has cutPatience
	// cycles for that, because the other pools on the server may cut a cycle later (fleet).
	cutHelps, cutPatience = 0.2, 2
	// With more noise than this, a cut is confirmed only by hold times near the usual ones. Otherwise one lucky
	// cycle would confirm it, and the next cut would begin from there (longer_holds_few).
	luckyNoise = 0.14
	// A limit that is computed from throughput is multiplied by cutSpare in a cut, and by afterSpare when the slowdown ends.
	cutSpare, afterSpare = 1.15, 1.4
)

// A slowdown is a time in which hold times are much longer than usual. Either the server is overloaded, and the limit must
// fall far and at once, or the work is slower, and a lower limit does only harm. One wide swing tells which.
// That test can be wrong, so a cut that does not shorten hold times is undone (longer_holds_few).
type slowdown struct {
	usual float64 // goodHold as it was before; zero if there is no slowdown
	test  cycle   // the wide swing
	// cycles counts from the test. It is zero again once the longer hold times have been accepted.
	cycles int
}

func (s *search) slowedDown() bool { return s.goodHold > 0 && s.hold > slowdownFrom*s.goodHold }

// judgeSlowdown cuts the limit, or accepts the longer hold times, or waits for the last cut to take effect.
func (s *search) judgeSlowdown(surplus float64) {
	c, d := &s.cycle, &s.slowdown
	if d.cycles == 0 {
		*d = slowdown{usual: s.goodHold, test: *c}
		s.rate = max(s.rate, c.atLow.rate())
	}
	uncut := float64(d.test.high)
	inVain := d.cycles > 0 && c.atLow.hold() > d.test.atLow.hold()*math.Pow(s.level/uncut, cutHelps)
	d.cycles++

	switch odds := c.oddsOfRoom(surplus); {
	case odds > roomOdds || inVain && d.cycles > cutPatience:
		sure := min(max((odds-roomOdds)/(sureOdds-roomOdds), 0), 1)
		if s.level *= math.Exp(sure * min(surplus, longestRise)); inVain {
			s.level = max(s.level, uncut)
		}
		s.goodHold, d.cycles = max(s.hold, d.test.hold()), 0
		s.restartTrend(clearTrend, boldTurns)
	case !inVain:
		low := float64(c.low) * min(max(math.Pow(s.goodHold/c.atLow.hold(), cutPower), deepestCut), 1)
		// The server can do at least what it did while overloaded. If hold times stay long, it has slowed further.
		if d.cycles <= cutPatience+1 {
			low = max(low, cutSpare*d.test.atLow.rate()*d.usual)
		}
		s.level = low + swingAt(int(low))
		s.restartTrend(0, 0)
	}
}

// endSlowdown notes when hold times are short again. A pool that kept a high limit while the others
// on its server cut theirs then gives up what it does not need, or it would keep their share.
func (s *search) endSlowdown(o *observation) {
	short := slowdownFrom
	if s.slowdown.cycles > 0 && s.cycle.noise() > luckyNoise {
		short = longerHolds
	}
	if s.hold <= short*s.slowdown.usual {
		needed := max(float64(o.bounds.MaxConns), afterSpare*s.rate*s.hold)
		s.level = min(s.level, needed+swingAt(o.bounds.MaxConns))
		s.goodHold, s.slowdown = s.slowdown.usual, slowdown{}
		s.restartTrend(0, 0)
	}
}
