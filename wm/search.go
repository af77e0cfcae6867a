package wm

import (
	"cmp"
	"math"
	"time"
)

// The numbers of the search were tuned with TestTableOfPressure in bench/sim. In this package's
// comments, a name in brackets is the trace of that test which needs the number.
const (
	// The higher limit is worthwhile if it raised throughput by this share. At zero, the limit would never fall on a server
	// whose throughput only levels off, nor on one where some pools have a fixed size (levels_off, quarter_fixed).
	worthwhile = 0.03
	// Many short loans beside long ones make the gain small on a server with spare capacity. So in the top third of MaxConns
	// it is enough if throughput rises by this share of the rise in the limit (TestShortCallsDoNotCostLongOnesTheirConnections).
	slightGain = 0.03

	// The first cycle raises the limit by this share, in case that ends the queue (longer_holds_slow).
	firstRise = 0.25

	// Pools must agree on a cycle's length, and each measures an overloaded server's hold times only roughly.
	// So the length follows goodHold, until hold times are this many times as long (fleet).
	roughHolds = 6

	// The trend adds up the cycles' results, each in units of its noise and at most clearTrend.
	// Each cycle multiplies the earlier sum by trendFade. A positive trend means that higher limits have helped.
	clearTrend, trendFade = 2.5, 0.7
	// From this trend on, a pool without a queue needs no search.
	roomyTrend = 4

	// The pace is the share of a cycle's result by which the limit moves. It is fullPace at a noise of
	// fullPaceNoise, and falls steeply with more, or the limits of pools that share a server would drift apart (steady_fleet).
	leastPace, fullPace, fullPaceNoise = 0.1, 0.6, 0.07
	// Beyond a trend of hurryFrom, the pace doubles with each hurryPer. Upwards it is
	// hurryUp times that, since a limit that is too low costs more than one that is too high (knee_rises).
	hurryFrom, hurryPer, hurryUp = 1.8, 1.4, 1.6
	// A move changes the limit by a factor of at most e to these powers.
	longestRise, longestFall = 0.6, 0.4
	// A fast descent (see [search.boldly]) ends after boldTurns cycles in which the higher limit
	// was worthwhile by boldUntil times the noise (too_high_unsteady).
	boldTurns, boldUntil = 2, 1.5
	// A limit that demand does not reach is lowered, but each cycle leaves at least this share of it.
	unusedKeeps = 0.65

	// At the highest limit, on a server with spare capacity, only one cycle in restCycles lowers the limit (no_knee).
	restCycles = 8
)

// A search picks the limits of each cycle from what the last one showed: higher ones if its
// higher limit was worthwhile, and lower ones if not. A [slowdown] handles a sudden rise in hold times.
type search struct {
	cycle cycle
	level float64 // the higher limit, before rounding
	carry float64 // what rounding took from the last swing
	from  int     // the limit before the search; zero once a cycle has been judged

	record   int // the highest limit of this search, and MaxConns at least
	recordAt time.Time

	hold     float64 // in seconds, as last measured
	goodHold float64 // the hold time when the server is not overloaded; zero if unknown
	rate     float64 // loans a second, outside a slowdown
	slowdown slowdown
	loss     lossGuard

	trend     float64 // see clearTrend
	falling   int     // cycles in a row with a trend below zero
	turnsLeft int     // see boldly
	done      bool    // the server has spare capacity, and the search can end
}

// newSearch takes the limit to start from, and the present hold time.
func newSearch(o *observation, from int, hold float64, holds *holdTracker) search {
	s := search{from: from, hold: hold, goodHold: holds.usual(), rate: holds.calm.rate(), turnsLeft: boldTurns}
	s.record = max(o.limit, o.bounds.MaxConns)
	s.level = float64(from) + math.Ceil(firstRise*float64(from))
	if from >= o.highest && hold <= longerHolds*s.goodHold {
		s.trend = roomyTrend
	}
	return s
}

// withinStep returns o as the search must see it. If the user set a step, the limit may
// pass its record by one step each GrowCooldown, whatever the reason for the rise.
func (s *search) withinStep(o observation) observation {
	if o.stepWasSet && o.since(s.recordAt) < o.cfg.GrowCooldown {
		o.highest = min(o.highest, s.record)
	} else if o.stepWasSet {
		o.highest = min(o.highest, s.record+o.step())
	}
	return o
}

// limit returns the limit that the cycle calls for now.
func (s *search) limit(o *observation) int {
	if s.cycle.inFirstHalf(o.now) || s.rests(o) {
		return s.cycle.high
	}
	return s.cycle.low
}

// rests says whether this cycle keeps its higher limit throughout. The wall clock picks the cycles that do not, so that pools agree on them.
func (s *search) rests(o *observation) bool {
	c := &s.cycle
	hasRoom := c.high >= o.highest && s.trend >= clearTrend && !s.slowedDown()
	return c.spared || hasRoom && !c.began.Equal(c.began.Truncate(restCycles*2*c.half))
}

// mayEndQueue says whether the search is on its way up, and has further to go.
func (s *search) mayEndQueue(o *observation) bool {
	return s.cycle.high < o.highest && (s.from > 0 || s.trend > hurryFrom)
}

// boldly says whether the search is in a fast descent: it is going down, and knows no shorter hold time that would say how far.
// It then doubles the swing and moves by a cycle's whole result, so that noise does not keep it far above the best size.
func (s *search) boldly() bool { return s.turnsLeft > 0 && s.falling > 1 }

func (s *search) restartTrend(trend float64, turns int) {
	s.trend, s.falling, s.turnsLeft = trend, 0, turns
}

func (s *search) nextCycle(o *observation, lowest int) {
	// A whole swing must fit above the lowest limit. A narrower one would not show that the server has room again.
	s.level = min(max(s.level, float64(lowest+max(1, int(swingAt(lowest))))), float64(o.highest))
	high := int(math.Round(s.level))
	swing := swingAt(high)
	if justCut := s.slowdown.cycles == 1; s.slowedDown() && !justCut {
		swing = max(swing, testSwing*float64(high))
	} else if s.boldly() {
		swing *= 2
	}
	whole, carry := math.Modf(swing + s.carry)
	low := min(max(high-o.capRise(max(1, int(whole))), lowest), high, cmp.Or(s.from, high))
	if o.stepWasSet {
		low = min(low, s.record) // A cycle can begin in its second half, and would then set two records.
	}
	half := halfFor(o, max(cmp.Or(s.goodHold, s.hold), s.hold/roughHolds))
	s.cycle, s.carry = newCycle(o, high, low, half, s.hold), carry
}

// judge moves the level by what the cycle that has just ended showed.
func (s *search) judge(o *observation) {
	c := &s.cycle
	rested, tested := s.rests(o), s.slowedDown() // as they were for this cycle
	if s.hold = cmp.Or(c.hold(), s.hold); rested || !c.complete() {
		return
	}
	before, surplus := s.level, c.gain()-s.neededGain(o)*c.width()
	s.from = 0
	s.endSlowdown(o)
	if !s.slowedDown() {
		s.move(o, surplus)
	} else if tested {
		s.judgeSlowdown(surplus)
	}
	if !c.queuedAtLow { // only a queue is reason to go below what the user chose
		s.level = max(s.level, min(before, float64(o.bounds.MaxConns)))
	}
	s.level = min(s.level, s.highestLevel(o, before))
	s.done = !c.saturated() && s.trend > roomyTrend
}

// neededGain returns by what share of the rise in the limit throughput has to rise.
func (s *search) neededGain(o *observation) float64 {
	high := s.cycle.high
	needed := worthwhile * float64(high) / swingAt(high)
	if high <= o.bounds.MaxConns && 3*high >= 2*o.bounds.MaxConns {
		// The needed gain rises towards the usual one with each cycle in which the trend stays negative.
		return min(needed, slightGain*float64(max(1, s.falling-1)))
	}
	return needed
}

// move takes one step of the search, given how far the gain was above the needed one.
func (s *search) move(o *observation, surplus float64) {
	c := &s.cycle
	// No server loses more than this to a swing. A sudden change in the mix of loans can look as if it did.
	surplus = max(surplus, -overloadLoss*c.width()-c.noise())
	result := min(max(surplus/c.noise(), -clearTrend), clearTrend)
	if s.boldly() && result > boldUntil && c.high < o.highest {
		s.turnsLeft--
	}
	s.trend = trendFade*s.trend + result
	if s.falling++; s.trend > 0 {
		s.falling = 0
	}

	pace := max(leastPace, fullPace*math.Pow(min(1, fullPaceNoise/c.noise()), 3))
	s.learn(surplus > 0, pace)
	if s.boldly() {
		pace = 1
	}
	if result*s.trend > 0 {
		pace *= math.Exp2(max(0, math.Abs(s.trend)-hurryFrom) / hurryPer)
	}
	if result > 0 && s.trend > hurryFrom {
		pace *= hurryUp
	}
	s.level *= math.Exp(min(max(pace*surplus, -longestFall), longestRise))
}

// learn keeps goodHold and rate up to date. A longer hold time counts as good only if the higher limit was worthwhile.
func (s *search) learn(paid bool, weight float64) {
	switch hold := s.cycle.atLow.hold(); {
	case s.goodHold == 0:
		s.goodHold = s.hold
	case hold < s.goodHold:
		s.goodHold += weight * (hold - s.goodHold)
	case paid:
		s.goodHold += leastPace * (hold - s.goodHold)
	}
	if s.slowdown.usual == 0 {
		s.rate = s.cycle.atHigh.rate()
	}
}

// highestLevel returns the highest level for the next cycle, given that of this one.
func (s *search) highestLevel(o *observation, before float64) float64 {
	c := &s.cycle
	switch {
	case o.dialsFail():
		return before
	case c.saturated():
		return before + float64(o.capRise(o.highest))
	case s.trend <= clearTrend:
		// If demand never reached the limit, the swing would not affect this pool, and it would take the other pools' share.
		return max(before*unusedKeeps, float64(o.bounds.MaxConns), min(before, c.atHigh.inUse()+swingAt(c.high)))
	default:
		return max(before, float64(o.bounds.MaxConns))
	}
}
