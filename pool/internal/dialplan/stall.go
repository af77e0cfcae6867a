package dialplan

import (
	"math/bits"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A dial to a host that has gone silent hangs until its timeout, and takes up room
// all that time. See TestStalledDialsAreAbandoned and TestStalledDialsMakeWayForOtherRoutes.
const (
	// A dial has stalled once it has taken this many times the usual, and at least a floor.
	stallFactor = 4
	// stallFloor is the floor, except where a wrong guess costs little: there it is probeInterval.
	stallFloor = time.Second

	// Before any dial has worked there is no usual time, and the server may be starting
	// up. These are the timeouts then: for a pool's sole dial, and for a route's dials.
	firstSoleTimeout  = 4 * stallFloor
	firstGroupTimeout = 2 * stallFloor
)

// stallTimeout is the one rule for when a dial has stalled.
func stallTimeout(floor, usual time.Duration) time.Duration { return max(floor, stallFactor*usual) }

// canCallStalled reports whether there is anything to call d slow against: other
// dials, or the patience of the callers who were waiting when it began.
func (p *Planner) canCallStalled(d *Dial, s Summary) bool {
	return p.AverageTime() > 0 || p.Err() != nil || outlastedItsCallers(d, s)
}

func outlastedItsCallers(d *Dial, s Summary) bool {
	return s.Queue.Since > d.Started || s.Queue.OldestArrival > d.Started
}

// WithoutRoom is the plan for a queue that may start no dial, because of the pool's
// limit or its group's. If the queue is not moving and a dial has stalled, it frees
// that dial's room. It picks the newest, so that older ones can finish on a network
// that is only slow.
func (p *Planner) WithoutRoom(s Summary) Plan {
	n := len(p.inFlight)
	if n == 0 || p.inFlight[n-1].abandoned {
		return Plan{LookAgain: clock.Never}
	}
	d := p.inFlight[n-1]
	if due := max(d.Started, s.Queue.LastGrant) + p.abandonTimeout(); s.Now < due {
		return Plan{LookAgain: due}
	}
	if !p.canCallStalled(d, s) {
		return Plan{LookAgain: clock.Never}
	}
	return Plan{Abandon: d, Hanging: outlastedItsCallers(p.inFlight[0], s), LookAgain: clock.Never}
}

// abandonTimeout is how long the newest dial may take. A sole dial gets twice as long
// each time, or a server that is only slow would never be reached.
func (p *Planner) abandonTimeout() time.Duration {
	usual, failing, sole := p.AverageTime(), p.Err() != nil, len(p.inFlight) == 1
	switch {
	case sole && !failing && usual == 0:
		return firstSoleTimeout << min(p.soleAbandoned, 6)
	case sole:
		return stallTimeout(stallFloor, usual) << min(p.soleAbandoned, 8)
	case failing:
		return stallTimeout(probeInterval, usual)
	}
	return stallTimeout(stallFloor, usual)
}

// Abandon cancels the dial that a plan named. It keeps its room until it has ended.
func (p *Planner) Abandon(d *Dial) {
	d.abandon()
	if len(p.inFlight) == 1 {
		p.soleAbandoned++
	}
}

// AbandonForGroup cancels the newest dial that has stalled, because another route of
// the group needs its room, and reports whether there was one. groupTime is the
// usual time of a dial over all routes, or zero.
//
// If mayExtend is set, the oldest dial of a pool with no connection gets a longer try
// now and then: 1, 4, 1, 16, 1, 4, 1, 32 times as long, and so on. A route that is only
// far away then does get through, and a dead one seldom keeps its room for long.
func (p *Planner) AbandonForGroup(s Summary, groupTime time.Duration, mayExtend bool) bool {
	for i, d := range slices.Backward(p.inFlight) {
		timeout := firstGroupTimeout
		if groupTime > 0 {
			timeout = stallTimeout(probeInterval, max(groupTime, p.AverageTime()))
		}
		lastHope := i == 0 && s.Open == 0
		if lastHope && (mayExtend || groupTime == 0) {
			timeout <<= min(2*bits.TrailingZeros(uint(p.soleAbandonedForGroup+1)), 5)
		}
		if d.abandoned || s.Now-d.Started < timeout {
			continue
		}
		d.abandon()
		if lastHope {
			p.soleAbandonedForGroup++
		}
		return true
	}
	return false
}
