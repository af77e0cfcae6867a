package wm

import (
	"math"
	"time"
)

const (
	// Each half of a cycle lasts shortestHalf, doubled until it spans a long hold and samplesPerHalf samples. The first of
	// those does not count, since loans are adjusting to the limit and other pools' clocks may be behind (TestATrialEndsThoughDialsNeverDo).
	shortestHalf, samplesPerHalf = time.Second, 5
	// The server's speed is taken to vary by this share, however many loans are measured (too_high_unsteady).
	serverNoise = 0.015
)

// The swing is the difference between a cycle's two limits. It is one connection, and one more
// for every swingPart of the limit. So a small pool swings by a larger share than a big one. On a server
// that they share, the small one then gains more from its swing and grows, which evens out the limits (steady_fleet).
const swingPart = 9

func swingAt(limit int) float64 { return 1 + float64(limit)/swingPart }

// A cycle is one experiment: a higher limit for its first half, and a lower one for its second.
//
// Cycles follow the wall clock, so all the pools on a server raise their limits together, and
// each measures the server as a whole. A pool that raised its limit alone would always gain, at
// the cost of the others.
type cycle struct {
	began     time.Time
	half      time.Duration
	high, low int
	spread    spread
	spared    bool // the limit stays high in the second half too: see [harmGuard]

	atHigh, atLow             measurement
	timedAtHigh, timedAtLow   timeShare
	lowHolds                  holds   // with the last few of the first half, for a pool that ends few loans
	lag                       float64 // see observe
	queuedAtHigh, queuedAtLow bool
}

// halfFor returns the length of a half, given that of a long hold in seconds.
func halfFor(o *observation, hold float64) time.Duration {
	half := shortestHalf
	tooShort := func() bool {
		return half.Seconds() < hold || half/samplesPerHalf < o.cfg.Interval || o.stepWasSet && half < o.cfg.GrowCooldown
	}
	for half < time.Hour && tooShort() {
		half *= 2
	}
	return half
}

// newCycle returns the cycle that the present time falls in.
func newCycle(o *observation, high, low int, half time.Duration, s spread) cycle {
	return cycle{began: o.now.Truncate(2 * half), half: half, high: high, low: low, spread: s}
}

// over says whether the cycle has ended. It is also true if the clock was set back.
func (c *cycle) over(now time.Time) bool { return !now.Truncate(2 * c.half).Equal(c.began) }

func (c *cycle) inFirstHalf(now time.Time) bool { return now.Sub(c.began) < c.half }

// settling says whether a sample is from the start of a half.
func (c *cycle) settling(o *observation) bool {
	return o.now.Sub(c.began)%c.half-o.elapsed < c.half/samplesPerHalf
}

// observe takes in a sample.
//
// The extra loans that a higher limit admits count as busy at once, but complete only a hold time later, which
// looks like an overloaded server. By renewal theory each is short of (1 - deviation²) / 2 completions, so those are made up.
func (c *cycle) observe(o *observation) {
	use := o.use
	c.lag += max(0, 1-c.spread.deviation*c.spread.deviation) / 2 * float64(o.activeRose)
	if use.seconds > 0 {
		due := c.lag * min(1, use.seconds/c.spread.long)
		use.completed, c.lag = use.completed+due, c.lag-due
	}
	switch {
	case c.settling(o):
	case c.inFirstHalf(o.now):
		c.atHigh.add(use)
		c.timedAtHigh.add(o.holds)
		c.lowHolds = c.lowHolds.with(o.holds, minLoans)
		c.queuedAtHigh = c.queuedAtHigh || o.excess() > 0
	default:
		c.atLow.add(use)
		c.timedAtLow.add(o.holds)
		c.queuedAtLow = c.queuedAtLow || o.excess() > 0
		c.lowHolds = c.lowHolds.with(o.holds, holdsKept)
	}
}

// complete says whether both halves were seen.
func (c *cycle) complete() bool {
	return c.high > c.low && c.atHigh.busy > 0 && c.atLow.busy > 0
}

// width is the logarithm of the ratio of the two limits.
func (c *cycle) width() float64 { return math.Log(float64(c.high) / float64(c.low)) }

// gain returns the logarithm of the rise in throughput at the higher limit: width if hold times stayed the
// same, 0 if they grew in proportion to the limit, and less if the server lost throughput. It is computed from
// hold times, because those reveal an overloaded server even to a pool that has no queue of its own.
func (c *cycle) gain() float64 {
	growth, _ := c.holdsGrew()
	return c.width() - growth
}

// noise returns the standard error of gain.
func (c *cycle) noise() float64 {
	_, noise := c.holdsGrew()
	return math.Hypot(noise, serverNoise)
}

// holdsGrew returns the logarithm of the growth of holds at the higher limit, and its standard error. It goes by the mean, which
// covers every loan. But if holds vary more than random ones do, the mean also moves with the mix of slow and quick statements, and
// the timed holds may be less noisy (TestShortCallsDoNotCostLongOnesTheirConnections). Both show a server that spares the quick ones.
func (c *cycle) holdsGrew() (growth, noise float64) {
	noise = c.spread.deviation * math.Sqrt(1/max(1, c.atHigh.completed)+1/max(1, c.atLow.completed))
	endInTheirHalf := c.spread.long <= (c.half / samplesPerHalf).Seconds()
	if c.spread.deviation > 1 && endInTheirHalf {
		high, low := c.timedAtHigh.typical(), c.timedAtLow.typical()
		if timedNoise := math.Hypot(high.noise, low.noise); min(high.loans, low.loans) >= minLoans && timedNoise < noise {
			return math.Log(high.hold / low.hold), timedNoise
		}
	}
	return math.Log(c.atHigh.hold() / c.atLow.hold()), noise
}
