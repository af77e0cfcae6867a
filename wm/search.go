package wm

import (
	"cmp"
	"math"
	"time"
)

const (
	// The higher limit is worthwhile if it raised throughput by this share. At zero, the limit would never fall on a server
	// whose throughput only levels off, nor on one where some pools have a fixed size (levels_off, quarter_fixed).
	worthwhile = 0.03
	// The trend adds up the cycles' results, each in units of its noise and at most clearTrend. Each cycle multiplies the
	// earlier sum by trendFade. Beyond clearTrend, moves grow with the trend to the power of hurry (knee_rises, too_high).
	clearTrend, trendFade, hurry = 2.5, 0.7, 3
	// A wide swing lowers the limit by this share, so that even a few dozen loans give an answer (spared_too_high). No move is larger.
	wideSwing = 0.35
	// Pools must agree on a cycle's length, and each measures an overloaded server's holds only roughly.
	// So the length follows the usual holds, until the present ones are this many times as long (fleet/large_slow).
	roughHolds = 6
	// At the highest limit, on a server with spare capacity, only one cycle in restCycles lowers the limit (no_knee).
	restCycles = 8
	// The limit moves by half of a cycle's result if the noise is this share of the swing, and
	// by far less with more. Otherwise the limits of pools that share a server would drift apart (steady_fleet).
	halfPaceNoise = 0.25
	// The first cycle raises the limit by this share, in case that ends the queue (fleet/quarter_fixed).
	firstRise = 0.25
)

// A search picks the limits of each cycle from what the last one showed: higher ones if its
// higher limit was worthwhile, and lower ones if not. A [slowdown] handles a sudden rise in hold times.
type search struct {
	cycle    cycle
	level    float64 // the higher limit, before rounding
	carry    float64 // what rounding took from the last swing
	from     int     // the limit before the search; zero once a cycle has been judged
	lastHigh int     // the higher limit of the cycle before

	record   int // the highest limit of this search, and MaxConns at least
	recordAt time.Time

	hold     float64 // the typical one in seconds, as last measured
	usual    float64 // the same, when the server is not overloaded
	wasSlow  bool    // there has been a slowdown during this search
	slowdown slowdown
	loss     lossGuard

	trend float64 // it is positive if higher limits have helped
	done  bool    // the server has spare capacity, and the search can end
}

func newSearch(o *observation, from int, grow *growRule, tracker *holdTracker) search {
	present := grow.latest.typical()
	s := search{from: from, lastHigh: o.limit, hold: cmp.Or(present.hold, grow.beforeJump.hold), usual: tracker.usual.hold}
	s.record = max(o.limit, o.bounds.MaxConns)
	s.level = float64(from) + math.Ceil(firstRise*float64(from))
	// Holds that have stayed as usual at the highest limit show that the server has room.
	settled := from >= o.highest && tracker.measurements > 1
	if settled && !present.longerThan(tracker.usual, 1) {
		s.trend = clearTrend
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
	return c.spared || hasRoom && (s.from > 0 || !c.began.Equal(c.began.Truncate(restCycles*2*c.half)))
}

// mayEndQueue says whether the search is on its way up, and has further to go.
func (s *search) mayEndQueue(o *observation) bool {
	return s.cycle.high < o.highest && (s.from > 0 || s.trend > clearTrend)
}

func (s *search) nextCycle(o *observation, lowest int, recent spread) {
	// A whole swing must fit above the lowest limit. A narrower one would not show that the server has room again.
	s.level = min(max(s.level, float64(lowest+int(swingAt(lowest)))), float64(o.highest))
	high := int(math.Round(s.level))
	swing := swingAt(high)
	testsSlowdown := s.slowedDown() && s.slowdown.cycles != 1 // The first cut is expected to work.
	noisiness := s.cycle.noise() / (swing / float64(high))
	fallsInNoise := s.trend < -clearTrend && noisiness > halfPaceNoise
	// If the noise exceeds the swing, no clear trend would ever show (spared_too_low). Below MaxConns a wide swing can starve callers (locked).
	mayBeFalling := s.trend < 0 && noisiness > 1 && (1-wideSwing)*float64(high) >= float64(o.bounds.MaxConns)
	if testsSlowdown || fallsInNoise || mayBeFalling {
		swing = max(swing, wideSwing*float64(high))
	}
	whole, carry := math.Modf(swing + s.carry)
	low := min(max(high-o.capRise(int(whole)), lowest), high, cmp.Or(s.from, high))
	if o.stepWasSet {
		low = min(low, s.record) // A cycle can begin in its second half, and would then set two records.
	}
	half := halfFor(o, recent.long*min(max(s.usual/s.hold, 1.0/roughHolds), 1))
	s.cycle, s.carry = newCycle(o, high, low, half, recent), carry
}

// judge moves the level by what the cycle that has just ended showed.
func (s *search) judge(o *observation) {
	c := &s.cycle
	rested, tested, holdBefore := s.rests(o), s.slowedDown(), s.hold // as they were for this cycle
	s.hold = cmp.Or(c.lowHolds.typical().hold, s.hold)
	if max(s.hold/holdBefore, holdBefore/s.hold) >= slowFactor { // The typical statement is now of another kind (quick_fifth).
		s.usual, tested = s.hold, false
	} else if s.from == 0 {
		s.giveBack(o, holdBefore, s.lastHigh)
	}
	s.lastHigh, s.wasSlow = c.high, s.wasSlow || tested
	if rested {
		s.from, s.done = 0, !c.queuedAtHigh && !c.queuedAtLow
	}
	if rested || !c.complete() {
		return
	}
	before := s.level
	surplus := c.gain() - worthwhile*c.width()*float64(c.high)/swingAt(c.high)
	s.from = 0
	if !s.slowedDown() {
		s.slowdown = slowdown{}
		s.move(surplus)
	} else if tested {
		s.judgeSlowdown(o, surplus)
	}
	if !c.queuedAtLow { // only a queue is reason to go below what the user chose
		s.level = max(s.level, min(before, float64(o.bounds.MaxConns)))
	}
	s.level = min(s.level, s.highestLevel(o, before))
	s.done = !c.queuedAtHigh && s.trend > clearTrend
}

// move takes one step of the search, given how far the gain was above the needed one.
func (s *search) move(surplus float64) {
	c := &s.cycle
	// No server loses more than this to a swing. A sudden change in the mix of loans can look as if it did.
	surplus = max(surplus, -c.width()-c.noise())
	result := min(max(surplus/c.noise(), -clearTrend), clearTrend)
	s.trend = trendFade*s.trend + result

	noisiness := c.noise() / (halfPaceNoise * c.width())
	pace := 1 / (1 + noisiness*noisiness)
	// Longer holds become the usual ones only if the higher limit was worthwhile.
	if s.hold < s.usual || surplus > 0 {
		s.usual += pace * (s.hold - s.usual)
	}
	if result*s.trend > 0 {
		pace *= max(1, math.Pow(math.Abs(s.trend)/clearTrend, hurry))
	}
	s.level *= min(max(math.Exp(pace*surplus), 1-wideSwing), 1/(1-wideSwing))
}

// highestLevel returns the highest level for the next cycle, given that of this one.
func (s *search) highestLevel(o *observation, before float64) float64 {
	c := &s.cycle
	switch {
	case o.dialsFail():
		return before
	case c.queuedAtHigh:
		return before + float64(o.capRise(o.highest))
	case s.trend <= clearTrend && s.wasSlow:
		// If demand never reached the limit, the swing would not affect this pool, and it would take the other pools' share.
		return max(float64(o.bounds.MaxConns), min(before, c.atHigh.inUse()+swingAt(c.high)))
	default:
		return max(before, float64(o.bounds.MaxConns))
	}
}
