package wm

import (
	"math"
	"time"
)

const (
	// The swing is the difference between a cycle's two limits. It is swingBase connections, and one more
	// for every swingShare of the limit. So a small pool swings by a larger share than a big one. On a server
	// that they share, the small one then gains more from its swing and grows, which evens out the pools' limits.
	swingBase  = 0.9
	swingShare = 12
	// The swing is at least the limit divided by this. A smaller one would be lost in the server's own variation.
	leastSwingShare = 7

	// Each half of a cycle lasts a second, doubled until it spans this many hold times and this many samples.
	holdsPerHalf   = 1.4
	samplesPerHalf = 5

	// The estimate of noise assumes that hold times vary by holdSpread of their mean, and the server's speed by serverNoise.
	holdSpread, serverNoise = 0.6, 0.015
	// An overloaded server's gain is lower than that of a server with spare capacity by about this multiple of [cycle.width].
	overloadLoss = 1.2
	// The extra loans that a higher limit admits count as busy at once, but complete only a hold time later. That
	// inflates the measured hold time, as an overloaded server would. To make up for it, this share of a change
	// in the connections in use counts as completed loans (longer_holds_few).
	lagShare = 0.35
)

// swingAt returns how far apart the two limits of a cycle are, on average.
func swingAt(limit int) float64 {
	return max(swingBase+float64(limit)/swingShare, float64(limit)/leastSwingShare)
}

// A cycle is one experiment: a higher limit for its first half, and a lower one for its second.
//
// Cycles follow the wall clock, so all the pools on a server raise their limits together, and
// each measures the server as a whole. A pool that raised its limit alone would always gain, at
// the cost of the others.
type cycle struct {
	began     time.Time
	half      time.Duration
	high, low int
	spared    bool // the limit stays high in the second half too: see [harmGuard]

	atHigh, atLow measurement
	lastHold      float64 // in seconds
	lag           float64 // see lagShare
	queuedAtLow   bool
	fullFor       float64 // the seconds of atHigh in which callers queued
}

// halfFor returns the length of a half, given the hold time in seconds.
func halfFor(o *observation, hold float64) time.Duration {
	half := time.Second
	tooShort := func() bool {
		return half.Seconds() < holdsPerHalf*hold || half/samplesPerHalf < o.cfg.Interval || o.stepWasSet && half < o.cfg.GrowCooldown
	}
	for half < time.Hour && tooShort() {
		half *= 2
	}
	return half
}

// newCycle returns the cycle that the present time falls in.
func newCycle(o *observation, high, low int, half time.Duration, hold float64) cycle {
	return cycle{began: o.now.Truncate(2 * half), half: half, high: high, low: low, lastHold: hold}
}

// over says whether the cycle has ended. It is also true if the clock was set back.
func (c *cycle) over(now time.Time) bool { return !now.Truncate(2 * c.half).Equal(c.began) }

func (c *cycle) inFirstHalf(now time.Time) bool { return now.Sub(c.began) < c.half }

// settling says whether a sample is from the first fifth of a half, in which loans
// adjust to the limit, and pools whose clocks are a little behind catch up.
func (c *cycle) settling(o *observation) bool { return o.now.Sub(c.began)%c.half-o.elapsed < c.half/5 }

// observe takes in a sample.
func (c *cycle) observe(o *observation) {
	use := o.use
	if c.lag += lagShare * float64(o.activeRose); use.seconds > 0 {
		due := c.lag * min(1, 2*use.seconds/c.lastHold) // the correction is spread over half a hold time
		use.completed, c.lag = use.completed+due, c.lag-due
	}
	switch {
	case c.settling(o):
	case c.inFirstHalf(o.now):
		if c.atHigh.add(use); o.excess() > 0 {
			c.fullFor += o.use.seconds
		}
	default:
		c.atLow.add(use)
		c.queuedAtLow = c.queuedAtLow || o.excess() > 0
	}
}

// complete says whether enough of both halves was seen to compare them.
func (c *cycle) complete() bool {
	return c.high > c.low && c.atHigh.seconds >= c.half.Seconds()/3 && c.atHigh.busy > 0 && c.atLow.busy > 0
}

// hold returns the mean hold time of both halves, or zero if no loan ended.
func (c *cycle) hold() float64 {
	both := c.atHigh
	if both.add(c.atLow); both.completed < 1 {
		return 0
	}
	return both.hold()
}

// width is the logarithm of the ratio of the two limits.
func (c *cycle) width() float64 { return math.Log(float64(c.high) / float64(c.low)) }

// gain returns the logarithm of the rise in throughput at the higher limit: width if hold times stayed the
// same, 0 if they grew in proportion to the limit, and less if the server lost throughput. It is computed from
// hold times, because those reveal an overloaded server even to a pool that has no queue of its own.
func (c *cycle) gain() float64 { return c.width() - math.Log(c.atHigh.hold()/c.atLow.hold()) }

// noise returns the standard error of gain.
func (c *cycle) noise() float64 {
	return math.Hypot(holdSpread*math.Sqrt(1/max(1, c.atHigh.completed)+1/max(1, c.atLow.completed)), serverNoise)
}

// oddsOfRoom returns the logarithm of the odds that the server has spare capacity rather than
// being overloaded, given how far the gain was above [search.neededGain].
func (c *cycle) oddsOfRoom(surplus float64) float64 {
	return overloadLoss * c.width() * surplus / (c.noise() * c.noise())
}

// saturated says whether callers queued for at least a quarter of the time at the higher limit.
func (c *cycle) saturated() bool { return c.fullFor >= c.atHigh.seconds/4 }
