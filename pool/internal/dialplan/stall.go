package dialplan

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/protect"
)

// A dial to a host that has gone silent hangs until its timeout, and takes up room
// all that time. See TestStalledDialsAreAbandoned and TestStalledDialsMakeWayForOtherRoutes.
const (
	// A dial has stalled once it has taken this many times the usual, and at least a floor.
	stallFactor = 4
	// stallFloor is the floor. Probes and dials that hold up another route get only probeInterval.
	stallFloor = time.Second
)

// stallTimeout is the one rule for when a dial has stalled.
func (p *Planner) stallTimeout(floor time.Duration) time.Duration {
	return max(floor, stallFactor*p.AverageTime())
}

// canCallStalled reports whether d is known to be slow. Until some dial has worked or failed,
// a long one may be normal for this server, and only callers who give up on it say otherwise.
func (p *Planner) canCallStalled(d *Dial, s Summary) bool {
	return p.AverageTime() > 0 || p.Err() != nil || s.BreakerWaits || outlastedItsCallers(d, s)
}

// Hanging reports whether a dial in flight has taken so long that it may never end.
func (p *Planner) Hanging(now clock.Instant) bool {
	return len(p.inFlight) > 0 && now-p.inFlight[0].Started >= p.stallTimeout(probeInterval)
}

// outlastedItsCallers reports whether all who were waiting when d began have left the queue.
func outlastedItsCallers(d *Dial, s Summary) bool {
	return s.Queue.Since > d.Started || s.Queue.OldestArrival > d.Started
}

// WithoutRoom is the plan for a queue that may start no dial, because of the pool's
// limit or its group's. It frees the room of one stalled dial at a time.
func (p *Planner) WithoutRoom(s Summary) Plan {
	nothing := Plan{LookAgain: clock.Never}
	if len(p.inFlight) == 0 || slices.ContainsFunc(p.inFlight, (*Dial).Abandoned) {
		return nothing
	}
	// A dial that a later one has overtaken is lost. Otherwise the network may only be slow: the
	// newest is picked, so that older ones can finish, and only if the queue is not moving.
	d, since := p.inFlight[0], p.inFlight[0].Started
	if d.Sequence > p.lastWorked {
		d = p.inFlight[len(p.inFlight)-1]
		since = max(d.Started, s.Queue.LastGrant)
	}
	if due := since + p.abandonTimeout(d, s); s.Now < due {
		return Plan{LookAgain: due}
	}
	// Beside other dials little is lost with the newest, so it is enough that any caller has given up.
	sole := len(p.inFlight) == 1
	stalled := p.canCallStalled(d, s) || !sole && s.Arrivals > int64(s.Queue.Length)
	if !stalled || sole && d.isProtected(s) {
		return nothing
	}
	return Plan{Abandon: d, Hanging: d.Sequence > p.lastWorked && outlastedItsCallers(p.inFlight[0], s), LookAgain: clock.Never}
}

func (d *Dial) isProtected(s Summary) bool {
	term := d.Protection.Term()
	return term == protect.UntilItEnds || term == protect.WhileItsCallersWait && !outlastedItsCallers(d, s)
}

// abandonTimeout is how long d may take.
func (p *Planner) abandonTimeout(d *Dial, s Summary) time.Duration {
	failing := p.Err() != nil || s.BreakerWaits
	switch {
	case len(p.inFlight) == 1:
		return p.longerTimeout(stallFloor)
	case failing && d.Sequence > p.lastWorked:
		return p.stallTimeout(probeInterval)
	}
	return p.stallTimeout(stallFloor)
}

// longerTimeout is stallTimeout for a dial that the pool depends on. If the last such dial was
// cut short, dials may now take that long. A server that is only slow is thus reached in the end.
func (p *Planner) longerTimeout(floor time.Duration) time.Duration {
	return max(p.stallTimeout(floor), stallFactor*p.cutShortAfter)
}

// Abandon cancels the dial that a plan named. It keeps its room until it has ended.
func (p *Planner) Abandon(d *Dial) {
	d.abandon()
	if len(p.inFlight) == 1 {
		p.cutShortAfter = p.longerTimeout(stallFloor)
	}
}

// AbandonForGroup cancels the newest dial that has stalled, because another route of
// the group needs its room, and reports whether there was one. groupTime is the
// usual time of a dial over all routes, or zero.
//
// If mayExtend is set, the oldest dial of a pool with no connection gets longer each time, so that
// a route that is only far away does get through. That is capped, or a dead one would keep its room
// ever longer. See TestGroupStarvesNoRoute.
func (p *Planner) AbandonForGroup(s Summary, groupTime time.Duration, mayExtend bool) bool {
	floor := max(probeInterval, stallFactor*groupTime)
	longest := stallFactor * max(floor, stallFloor)
	if groupTime == 0 { // No dial has worked yet, so every route may be slow.
		floor, longest, mayExtend = longest, clock.Never, true
	}
	for i, d := range slices.Backward(p.inFlight) {
		timeout := p.stallTimeout(floor)
		extends := mayExtend && i == 0 && s.Open == 0
		if extends {
			timeout = max(timeout, min(p.longerTimeout(floor), longest))
		}
		if d.abandoned || s.Now-d.Started < timeout {
			continue
		}
		d.abandon()
		if extends {
			p.cutShortAfter = timeout
		}
		return true
	}
	return false
}
