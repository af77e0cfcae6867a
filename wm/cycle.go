package wm

import (
	"math"
	"time"
)

const (
	// A swing is swingBase connections, and one more for every swingShare of the limit. So a small
	// pool swings by a larger share than a big one. On a server that they share, the small one then
	// gains more from its swing and grows, which keeps the pools' limits together.
	swingBase  = 0.9
	swingShare = 12
	// A big pool swings by this share, or the server's own ups and downs would drown the answer.
	leastSwingShare = 7

	// A half of a cycle lasts a second, doubled until it has room for these.
	holdsPerHalf   = 1.25
	samplesPerHalf = 5
)

// swingAt returns how far apart the two limits of a cycle are, on average.
func swingAt(limit int) float64 {
	return max(swingBase+float64(limit)/swingShare, float64(limit)/leastSwingShare)
}

// A cycle is one experiment: a higher limit for its first half, and a lower one for its second.
//
// Cycles follow the wall clock, so all the pools on a server raise their limits together, and
// each sees what the server as a whole gives. A pool that tried by itself would always gain, at
// the cost of the others.
type cycle struct {
	began     time.Time
	half      time.Duration
	high, low int
	share     float64 // the swing before rounding, as a share of high
	spared    bool    // the lower half is called off: see [harmGuard]

	atHigh, atLow measurement
	fullFor       float64 // the seconds of atHigh in which callers queued
}

// newCycle returns the cycle that the clock is in, for holds of so many seconds.
func newCycle(o *observation, high, low int, swing, hold float64) cycle {
	half := time.Second
	tooShort := func() bool {
		return half.Seconds() < holdsPerHalf*hold || half/samplesPerHalf < o.cfg.Interval || o.stepWasSet && half < o.cfg.GrowCooldown
	}
	for half < time.Hour && tooShort() {
		half *= 2
	}
	return cycle{began: o.now.Truncate(2 * half), half: half, high: high, low: low, share: swing / float64(high)}
}

// over is also true if the clock was set back.
func (c *cycle) over(now time.Time) bool { return !now.Truncate(2 * c.half).Equal(c.began) }

func (c *cycle) inFirstHalf(now time.Time) bool { return now.Sub(c.began) < c.half }

// settling says whether a sample is from the first fifth of a half, in which loans
// adjust to the limit, and pools whose clocks are a little behind catch up.
func (c *cycle) settling(o *observation) bool { return o.now.Sub(c.began)%c.half-o.elapsed < c.half/5 }

// observe takes in a sample.
func (c *cycle) observe(o *observation) {
	switch {
	case c.settling(o):
	case c.inFirstHalf(o.now):
		if c.atHigh.add(o.use); o.excess() > 0 {
			c.fullFor += o.use.seconds
		}
	default:
		c.atLow.add(o.use)
	}
}

// complete says whether enough of both halves was seen to compare them.
func (c *cycle) complete() bool {
	return c.high > c.low && c.atHigh.seconds >= c.half.Seconds()/3 && c.atHigh.busy > 0 && c.atLow.busy > 0
}

// hold returns the mean hold of both halves, or zero if no loan ended.
func (c *cycle) hold() float64 {
	both := c.atHigh
	if both.add(c.atLow); both.completed == 0 {
		return 0
	}
	return both.hold()
}

// width is the logarithm of the ratio of the two limits.
func (c *cycle) width() float64 { return math.Log(float64(c.high) / float64(c.low)) }

// gain returns the rise in throughput as a share of the rise in the limit: 1 if holds stayed the same,
// 0 if they grew with the limit, and less if the server lost throughput. It is taken from the holds,
// since those show a full server also to a pool that has no queue of its own.
func (c *cycle) gain() float64 {
	return min(max(1-math.Log(c.atHigh.hold()/c.atLow.hold())/c.width(), -1.5), 2)
}

// loans is the size of the sample behind gain. Its inverse is the variance of the ratio of the two counts.
func (c *cycle) loans() float64 {
	return 1 / (1/max(1, c.atHigh.completed) + 1/max(1, c.atLow.completed))
}

// trust says from 0 to 1 how little of gain is chance. It is a half when counting alone would make gain's error 0.8.
func (c *cycle) trust() float64 {
	precision := c.loans() * c.share * c.share
	return precision / (precision + 1.6)
}

// saturated says whether callers queued for a good part of the time at the higher limit.
func (c *cycle) saturated() bool { return c.fullFor >= c.atHigh.seconds/4 }
