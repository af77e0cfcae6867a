package wm

import (
	"cmp"
	"math"
	"time"
)

// These numbers were tuned with TestTableOfPressure in bench/sim. Each comment names the trace that needs it.
const (
	// More connections are worth having if their gain is above minGain. At zero, a server that only levels
	// off would never be relieved, nor one on which some pools have a fixed size (levels_off, quarter_fixed).
	minGain = 0.22
	// Many short loans beside long ones make the gain small on a server that has room. So in the top third of MaxConns slightGain
	// is enough until the search has seen a knee: a cut, or kneeLosses cycles in a row with a gain below zero
	// (TestShortCallsDoNotCostLongOnesTheirConnections). From then on it would slow the descent (too_high_unsteady).
	slightGain, kneeLosses = 0.03, 3
	// From clearGain on, the server is taken to have room to spare. A search assumes evenGain at first.
	clearGain, evenGain = 0.75, 0.5
	// Each cycle has this weight in the mean gain (too_high_unsteady).
	gainWeight = 0.4

	// The first cycle swings upwards by this share, to get a clear answer soon (fleet).
	firstSwing = 0.4
	// The pace multiplies each move. While moves go one way it rises, by paceRise if they can be
	// trusted fully (knee_rises). When they turn it is multiplied by paceDrop (steady_fleet).
	firstPace, fastestPace = 0.7, 8
	paceRise, paceDrop     = 1.2, 0.4
	// A move changes the limit by a factor of at most e^longestMove, and a cut by e.
	longestMove = 0.4

	// Holds that have grown by a factor of cutFrom call for a cut. The limit is divided by that factor to
	// the power of cutPower: by less than all of it, because a crowded server also wastes work (knee_falls).
	cutFrom, cutPower = 1.5, 0.7
	// A cycle that deserves no trust allows a cut at a gain this far above minGain (fleet).
	// One with fewer than cutLoans cuts less.
	cutDoubt, cutLoans = 0.75, 6
	// Holds within this ratio of the good ones show that the server has recovered (knee_returns).
	recoveredHolds = 1.04

	// The server has room once the higher limit has been enough for roomyCycles in a row, or for fewer that can be trusted.
	roomyCycles = 5
	// At the highest limit, on a server with room, only one cycle in restCycles has a lower half (no_knee).
	restCycles = 8
	// A search rests too once it has stayed at the highest limit for this many cycles, which have paid on the whole.
	toppedCycles = 4
	// Only cycles with more trust than this count for toppedCycles and slightGain. In others a small gain is chance (five_too_high).
	fairTrust = 0.5
)

// A search picks the limits of each cycle from what the last one showed: higher ones if
// its higher limit paid, and lower ones if it did not.
type search struct {
	cycle cycle
	level float64 // the higher limit, before rounding
	carry float64 // what rounding took from the last swing
	from  int     // the limit before the search; zero once a cycle has been judged

	// These are in seconds. goodHold is the hold at the last limit that was not too high, or zero.
	hold, goodHold float64

	pace     float64
	rising   bool    // the last move was up
	meanGain float64 // of the last few cycles
	descents int     // how many more may be bold: see boldly
	roomy    float64 // see roomyCycles
	topped   int     // see toppedCycles
	losses   int     // cycles in a row in which the higher limit lost throughput
	sawKnee  bool    // see kneeLosses
	resting  bool    // see restCycles

	// These are from before a cut, until the next cycle has confirmed it.
	uncutLevel, uncutHold float64
}

func newSearch(o *observation, from int, hold, usual float64) search {
	s := search{from: from, hold: hold, goodHold: usual, pace: firstPace, rising: true, meanGain: evenGain}
	s.level = float64(from + o.capRise(int(math.Ceil(firstSwing*float64(from)))))
	if usual == 0 || hold <= cutFrom*usual {
		s.descents = 2
	}
	if s.resting = from >= o.highest && hold <= longerHolds*usual; s.resting {
		s.meanGain = 1
	}
	return s
}

// limit returns the limit that the cycle calls for at a time.
func (s *search) limit(now time.Time) int {
	if s.cycle.inFirstHalf(now) || s.rests() {
		return s.cycle.high
	}
	return s.cycle.low
}

// rests says whether this cycle skips its lower half. The clock picks those that do not, so that pools agree on them.
func (s *search) rests() bool {
	c := &s.cycle
	return c.spared || s.resting && !c.began.Equal(c.began.Truncate(restCycles*2*c.half))
}

func (s *search) foundRoom() bool { return s.roomy >= roomyCycles }

// mayEndQueue says whether the search is on its way up, and has further to go.
func (s *search) mayEndQueue(o *observation) bool {
	return s.cycle.high < o.highest && (s.from > 0 || s.rising && s.pace > 1)
}

// boldly says whether the search is on its way down, with no shorter hold on record to say how far. It then swings
// twice as wide and keeps its pace, so that a server whose speed varies does not turn it back too soon.
func (s *search) boldly() bool { return s.descents > 0 && s.meanGain < minGain }

func (s *search) nextCycle(o *observation, lowest int) {
	s.level = min(max(s.level, float64(lowest+1)), float64(o.highest))
	high := int(math.Round(s.level))
	swing := swingAt(high)
	if s.boldly() {
		swing *= 2
	}
	whole, carry := math.Modf(swing + s.carry)
	low := min(max(high-o.capRise(max(1, int(whole))), lowest), high)
	if s.from > 0 {
		low = min(low, s.from)
	}
	s.cycle, s.carry = newCycle(o, high, low, swing, s.hold), carry
}

// observe takes in a sample. It takes back a cut as soon as that proves not to have shortened the holds.
func (s *search) observe(o *observation, lowest int) {
	c := &s.cycle
	c.observe(o)
	if s.uncutLevel > 0 && c.atHigh.completed >= minLoans && c.atHigh.hold() > s.uncutHold*math.Sqrt(s.level/s.uncutLevel) {
		s.goodHold += c.trust() * (c.atHigh.hold() - s.goodHold)
		s.level, s.uncutLevel = s.uncutLevel, 0
		s.nextCycle(o, lowest)
	}
}

// judge moves the level by what the cycle that has just ended showed.
func (s *search) judge(o *observation) {
	c := &s.cycle
	s.hold, s.uncutLevel = cmp.Or(c.hold(), s.hold), 0
	if !c.complete() || s.rests() {
		s.roomy, s.resting = 0, s.resting && s.hold <= longerHolds*s.goodHold
		return
	}
	before, gain, trust := s.level, c.gain(), c.trust()
	// Holds only seemed longer if the first swing finds them as usual. Grow ends such a queue sooner.
	falseAlarm := s.from > 0 && c.high < o.highest && gain > evenGain && c.atHigh.hold() <= longerHolds*s.goodHold
	// Holds that have grown a lot make a full server likely, so a gain that may be chance does not prevent a cut.
	if s.goodHold > 0 && c.atLow.hold() > cutFrom*s.goodHold && gain < minGain+(1-trust)*cutDoubt {
		s.cut(o)
	} else {
		s.move(gain-s.neededGain(o), trust)
	}
	// After a long search the moves are small, which would delay the return to MaxConns.
	if gain > minGain && c.low < o.bounds.MaxConns && c.atHigh.hold() <= recoveredHolds*s.goodHold {
		s.level = max(s.level, before+2*trust*swingAt(c.high))
	}
	s.level = min(s.level, s.highestLevel(o, before))
	s.noteTrend(o, gain, trust)
	if falseAlarm {
		s.roomy = roomyCycles
	}
	s.from = 0
}

// neededGain returns the gain above which the cycle's higher limit has paid.
func (s *search) neededGain(o *observation) float64 {
	nearMaxConns := s.cycle.high <= o.bounds.MaxConns && 3*s.cycle.high >= 2*o.bounds.MaxConns
	if nearMaxConns && !s.sawKnee && s.cycle.trust() > fairTrust {
		return slightGain
	}
	return minGain
}

// move takes one step of the search, given how far the gain was above the needed one. After a turn the
// pace drops further the more the step may be chance, so that noise does not make the limit wander.
func (s *search) move(surplus, trust float64) {
	rising := surplus > 0
	switch {
	case s.from > 0:
	case rising == s.rising:
		s.pace = min(s.pace*(1+paceRise*trust), fastestPace)
	default:
		s.pace = min(max(paceDrop*s.pace, trust*trust), 1)
	}
	if s.rising = rising; s.boldly() {
		s.pace = max(s.pace, 1)
	}
	if hold := s.cycle.atLow.hold(); rising || hold < s.goodHold {
		s.goodHold = cmp.Or(s.goodHold, hold)
		s.goodHold += trust * trust * (hold - s.goodHold)
	}
	by := s.pace * trust * surplus * s.cycle.width()
	s.level *= math.Exp(min(max(by, -longestMove), longestMove))
}

// cut goes most of the way to the limit at which holds would be as short as they were.
func (s *search) cut(o *observation) {
	c := &s.cycle
	s.uncutLevel, s.uncutHold = s.level, c.atHigh.hold()
	by := min(cutPower*math.Log(c.atLow.hold()/s.goodHold), 1) * min(1, c.loans()/cutLoans)
	s.level = min(s.level, float64(c.low)+swingAt(c.low)) * math.Exp(-by)
	if c.low > o.bounds.MaxConns+int(swingAt(c.low)) { // it takes a second cut to go below what the user chose
		s.level = max(s.level, float64(o.bounds.MaxConns)+swingAt(o.bounds.MaxConns)/2)
	}
	s.pace, s.rising, s.descents, s.sawKnee = firstPace, true, 0, true
}

// highestLevel returns the highest level for the next cycle, given that of this one.
func (s *search) highestLevel(o *observation, before float64) float64 {
	c := &s.cycle
	usual := float64(o.bounds.MaxConns) + swingAt(o.bounds.MaxConns) // the level whose lower limit is MaxConns
	switch {
	case !c.saturated() && c.gain() < clearGain:
		// A limit that is not reached would leave the pool out of the swing, and let it crowd out the others.
		return max(min(before, c.atHigh.inUse()+swingAt(c.high)), usual)
	case !c.saturated():
		return max(before, usual)
	case o.dialsFail():
		return before
	default:
		return before + float64(o.capRise(o.highest))
	}
}

// noteTrend keeps up what depends on several cycles.
func (s *search) noteTrend(o *observation, gain, trust float64) {
	if s.roomy += 1 / (1 - trust); s.cycle.saturated() || gain < clearGain {
		s.roomy = 0
	}
	wasBold, atHighest := s.boldly(), math.Round(s.level) >= float64(o.highest)
	s.meanGain += gainWeight * (gain - s.meanGain)
	if s.losses++; gain >= 0 {
		s.losses = 0
	}
	s.sawKnee = s.sawKnee || s.losses >= kneeLosses
	if s.topped++; !atHighest || trust <= fairTrust {
		s.topped = 0
	}
	s.resting = atHighest && s.meanGain > (evenGain+clearGain)/2 || s.topped >= toppedCycles && s.meanGain > s.neededGain(o)
	// A descent is used up when it ends. So is one by a fast climb, which has come past the best size from below.
	if wasBold && !s.boldly() && !atHighest || s.rising && s.pace > 2 {
		s.descents--
	}
}
