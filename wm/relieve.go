package wm

import (
	"cmp"
	"math"
	"time"
)

// The tests of package bench/sim depend on each of these numbers.
const (
	// More connections are worth having if their gain is above minGain. At zero, a server that only
	// levels off would never be relieved, nor one on which some pools have a fixed size.
	minGain = 0.22
	// From clearGain on, the server is taken to have room to spare.
	clearGain = 0.75
	// evenGain is half way between a full server and one with room. It is what a search assumes at first.
	evenGain = 0.5

	// The first cycle swings upwards by this share, to get a clear answer soon.
	firstSwing = 0.4
	// The pace multiplies each move. A move never changes the limit by more than a factor of e^longestMove.
	firstPace, fastestPace = 0.7, 8
	longestMove            = 0.4

	// Holds that have grown by a factor of cutFrom call for a cut. The limit is divided by that factor
	// to the power of cutPower: less than all of it, because a crowded server also wastes work.
	cutFrom  = 1.5
	cutPower = 0.7
	// A cycle that deserves no trust allows a cut at a gain this far above minGain.
	cutDoubt = 0.75

	// The search ends once nobody has waited for quietFor. It also ends after roomyCycles in a row
	// in which the server had room and the higher limit was enough, and after fewer that can be trusted.
	quietFor    = 10 * time.Second
	roomyCycles = 5
	// At the highest limit, on a server with room, only one cycle in restCycles has a lower half.
	restCycles = 8
	// After a stall, the limit stays above the one that stalled for this long.
	stallMemory = time.Minute
)

// relieveRule is Relieve. While a queue stands, it searches for the limit beyond which more
// connections get no more work done. It runs one [cycle] after another, and after each it moves
// both limits: up if the higher one paid, and down if it did not.
type relieveRule struct {
	search
	floor     int // the lowest limit, for stallMemory from stalledAt
	stalledAt time.Time
}

// A search is the state of Relieve from the start of a queue to its end.
type search struct {
	active bool
	cycle  cycle
	level  float64 // the higher limit, before rounding
	carry  float64 // what rounding took from the last swing
	from   int     // the limit before the search; zero once a cycle has been judged

	// These are in seconds. goodHold is the hold at the last limit that was not too high, or zero.
	hold, goodHold float64

	pace     float64
	rising   bool // the last move was up
	noQueue  streak
	roomy    float64 // see roomyCycles
	lifted   bool    // loans have stalled, so the limit is at least MaxConns for the rest of this cycle
	meanGain float64 // of the last few cycles
	descents int     // how many more there may be: see descending
	resting  bool    // see restCycles

	// These are from before a cut, until the next cycle has confirmed it.
	uncutLevel, uncutHold float64
}

// start begins a search from a limit, given the present hold and the usual one.
func (r *relieveRule) start(o *observation, from int, hold, usual float64) {
	if r.lowest(o) >= o.highest || r.lowest(o) > from {
		return
	}
	r.search = search{active: true, from: from, hold: hold, goodHold: usual, pace: firstPace, rising: true, meanGain: evenGain}
	r.level = float64(from + o.capRise(int(math.Ceil(firstSwing*float64(from)))))
	if usual == 0 || hold <= cutFrom*usual {
		r.descents = 2
	}
	if r.resting = from >= o.highest && hold <= longerHolds*usual; r.resting {
		r.meanGain = 1
	}
	r.nextCycle(o)
}

// apply takes how long it is since a loan ended.
func (r *relieveRule) apply(o *observation, todo *plan, stalledFor time.Duration) {
	// Borrowers that need a second connection stop for good at some limit, and only a higher one frees them.
	overdue := stalledFor.Seconds() - max(3*r.hold, o.cfg.Interval.Seconds()*1.5)
	stalled := o.excess() > 0 && overdue > 0
	if stalled && !r.lifted {
		r.floor, r.stalledAt, r.lifted = o.limit+int(math.Ceil(swingAt(o.limit))), o.now, true
	}
	switch {
	case stalled && overdue > 1:
		r.end(o, todo, "no loan has ended for a while")
		return
	case r.cycle.over(o.now):
		if !r.lifted {
			r.judge(o)
		}
		r.lifted = stalled
		r.nextCycle(o)
	case !r.lifted:
		r.cycle.observe(o)
		r.checkCut(o)
	}
	if r.noQueue.lasted(o.Current.WaitingRequests == 0, o.now, quietFor) || r.roomy >= roomyCycles {
		r.end(o, todo, "the pressure has ended")
		return
	}
	c := &r.cycle
	limit := c.low
	if c.inFirstHalf(o.now) || r.rests() {
		limit = c.high
	}
	if r.lifted {
		if limit = max(c.high, o.bounds.MaxConns); limit != o.limit {
			todo.resize(limit, "no loan has ended for a while, as in a deadlock")
		}
	} else if limit != o.limit {
		todo.resize(limit, "a queue has stood, with holds of %.3g s: comparing limits of %d and %d", r.hold, c.high, c.low)
	}
}

func (r *relieveRule) end(o *observation, todo *plan, reason string) {
	if to := max(r.cycle.high, o.bounds.MaxConns); to != o.limit {
		todo.resize(to, "%s", reason)
	}
	r.search = search{}
}

// climbing says whether the search may yet end the queue with a higher limit.
func (r *relieveRule) climbing() bool { return r.from > 0 || r.rising && r.pace > 1 }

func (r *relieveRule) lowest(o *observation) int {
	lowest := max(min(2, o.bounds.MaxConns), o.bounds.MinIdle)
	if o.since(r.stalledAt) < stallMemory {
		return max(lowest, r.floor)
	}
	return lowest
}

// rests says whether this cycle skips its lower half. The clock picks those that do not, so that pools agree on them.
func (r *relieveRule) rests() bool {
	c := &r.cycle
	return r.resting && !c.began.Equal(c.began.Truncate(restCycles*2*c.half))
}

// descending says whether the search is on one of its first two ways down, with no usual hold to say how far. It then swings
// twice as wide and keeps its pace, so that a server whose speed varies does not turn it back too soon.
func (r *relieveRule) descending() bool { return r.descents > 0 && r.meanGain < minGain }

func (r *relieveRule) nextCycle(o *observation) {
	lowest := r.lowest(o)
	r.level = min(max(r.level, float64(lowest+1)), float64(o.highest))
	high := int(math.Round(r.level))
	swing := swingAt(high)
	if r.descending() {
		swing *= 2
	}
	whole, carry := math.Modf(swing + r.carry)
	low := min(max(high-o.capRise(max(1, int(whole))), lowest), high)
	if r.from > 0 {
		low = min(low, r.from)
	}
	r.cycle, r.carry = newCycle(o, high, low, swing, r.hold), carry
}

// judge moves the level by what the cycle that has just ended showed.
func (r *relieveRule) judge(o *observation) {
	c := &r.cycle
	whole := c.atHigh
	if whole.add(c.atLow); whole.completed > 0 {
		r.hold = whole.hold()
	}
	r.uncutLevel = 0
	compared := c.complete() && !r.rests()
	if r.roomy += 1 / (1 - c.trust()); !compared || c.saturated() || c.gain() < clearGain {
		r.roomy = 0
	}
	if !compared {
		r.resting = r.resting && r.hold <= longerHolds*r.goodHold
		return
	}

	before, gain, trust := r.level, c.gain(), c.trust()
	// Holds that have grown a lot make a full server likely, so a gain that may be chance does not prevent a cut.
	if r.goodHold > 0 && c.atLow.hold() > cutFrom*r.goodHold && gain < minGain+(1-trust)*cutDoubt {
		r.cut(o)
	} else {
		r.move(gain, trust)
	}
	// A slow pool's steps are small, so holds that are back to what they were speed up its return to MaxConns.
	if gain > minGain && c.low < o.bounds.MaxConns && c.atHigh.hold() <= r.goodHold*1.04 {
		r.level = max(r.level, before+trust*2*swingAt(c.high))
	}
	r.level = min(r.level, r.highestLevel(o, before))
	wasDescending := r.descending()
	r.meanGain += (gain - r.meanGain) * 0.4
	atHighest := math.Round(r.level) >= float64(o.highest)
	r.from, r.resting = 0, atHighest && r.meanGain > (evenGain+clearGain)/2
	// A limit that has climbed far came by the best size on its way, and needs no descent.
	if wasDescending && !r.descending() && !atHighest || r.rising && r.pace > 2 {
		r.descents--
	}
}

// move takes one step of the search. The pace rises while the steps go one way, and drops when
// they turn. It drops further the more they may be chance, so that noise does not make the limit wander.
func (r *relieveRule) move(gain, trust float64) {
	rising := gain > minGain
	switch {
	case r.from > 0:
	case rising == r.rising:
		r.pace = min(r.pace*(1+1.2*trust), fastestPace)
	default:
		r.pace = min(max(0.4*r.pace, trust*trust), 1)
	}
	if r.rising = rising; r.descending() {
		r.pace = max(r.pace, 1)
	}
	if hold := r.cycle.atLow.hold(); rising || hold < r.goodHold {
		r.goodHold = hold + (1-trust*trust)*(cmp.Or(r.goodHold, hold)-hold)
	}
	by := r.pace * trust * (gain - minGain) * r.cycle.width()
	r.level *= math.Exp(min(max(by, -longestMove), longestMove))
}

// cut goes most of the way to the limit at which holds would be as short as they were.
func (r *relieveRule) cut(o *observation) {
	c := &r.cycle
	r.uncutLevel, r.uncutHold = r.level, c.atHigh.hold()
	by := min(cutPower*math.Log(c.atLow.hold()/r.goodHold), 1) * min(1, c.loans()/6)
	r.level = min(r.level, float64(c.low)+swingAt(c.low)) * math.Exp(-by)
	if c.low > o.bounds.MaxConns+int(swingAt(c.low)) { // it takes a second cut to go below what the user chose
		r.level = max(r.level, float64(o.bounds.MaxConns)+swingAt(o.bounds.MaxConns)/2)
	}
	r.pace, r.rising, r.descents = firstPace, true, 0
}

// checkCut takes back a cut as soon as it proves not to have shortened the holds.
func (r *relieveRule) checkCut(o *observation) {
	c := &r.cycle
	if r.uncutLevel == 0 || c.atHigh.completed < minLoans || c.atHigh.hold() <= r.uncutHold*math.Sqrt(r.level/r.uncutLevel) {
		return
	}
	r.goodHold += c.trust() * (c.atHigh.hold() - r.goodHold)
	r.level, r.uncutLevel = r.uncutLevel, 0
	r.nextCycle(o)
}

// highestLevel returns how far the level may rise from where it was before this cycle.
func (r *relieveRule) highestLevel(o *observation, before float64) float64 {
	c := &r.cycle
	switch {
	case !c.saturated() && c.gain() < clearGain:
		// A limit that is not reached would leave the pool out of the swing, and let it crowd out the others.
		return max(min(before, c.atHigh.busy/c.atHigh.seconds+swingAt(c.high)), float64(o.bounds.MaxConns)+swingAt(o.bounds.MaxConns))
	case !c.saturated():
		return max(before, float64(o.bounds.MaxConns)+swingAt(o.bounds.MaxConns))
	case o.dialsFail():
		return before
	default:
		return before + float64(o.capRise(o.highest))
	}
}
