package wm

import (
	"fmt"
	"time"
)

// A tripPhase says how far a trip of the controller's own has come.
type tripPhase int

const (
	untripped tripPhase = iota
	paused              // the controller has opened the breaker
	probing             // that breaker has turned half-open
)

// tripRule is Trip. It opens the breaker of an overloaded pool, and makes it
// half-open after TripPause. It never moves a breaker that something else opened.
type tripRule struct {
	phase    tripPhase
	lastMove time.Time
	stalled  bool             // the trip was for TripOnTimeouts, so it ends as soon as any loan ends
	overload overloadDetector // starts again each time that the breaker opens
}

func (r *tripRule) apply(o *observation, todo *plan, canGrow bool) {
	switch {
	case o.Window.HeldOpen, o.Circuit == CircuitClosed, o.Circuit == CircuitOpen && r.phase == probing:
		r.phase = untripped // an operator or the pool's own probes have taken over
	case o.Circuit == CircuitHalfOpen && r.phase == paused:
		r.phase, r.lastMove = probing, o.now
	}
	switch {
	case o.Circuit == CircuitOpen:
		r.overload = overloadDetector{}
		if r.phase == paused && o.since(r.lastMove) >= o.cfg.TripPause {
			r.lastMove = o.now // if the breaker is found open again, it gets another pause
			todo.moveBreaker(CircuitHalfOpen, "the pause after an overload is over")
		}
	case o.Circuit == CircuitHalfOpen && r.phase == untripped: // something else opened it
	default:
		reason, stalled := r.overload.detect(o, canGrow)
		switch {
		case reason != "":
			*r = tripRule{phase: paused, lastMove: o.now, stalled: stalled}
			todo.moveBreaker(CircuitOpen, reason)
		case r.phase != probing:
		case r.stalled && o.completed+o.discarded > 0:
			todo.moveBreaker(CircuitClosed, "connections are being released again")
		case o.since(r.lastMove) >= o.cfg.TripAfter && o.Current.WaitingRequests == 0:
			// This is for a pool whose probes do not close the breaker by themselves.
			todo.moveBreaker(CircuitClosed, "the overload has not come back")
		}
	}
}

// inProgress says whether the rule has opened the breaker, and not yet seen it close.
func (r *tripRule) inProgress() bool { return r.phase != untripped }

// admitting says whether the breaker is closed, and this decision leaves it so.
func (r *tripRule) admitting(o *observation) bool {
	return o.Circuit == CircuitClosed && !r.inProgress()
}

// TripOnTimeouts needs this many timeouts for each loan that ends. An overloaded pool that
// completes more is still of use to those it serves, and an open breaker would refuse them too
// (TestTripOnTimeoutsNeedsAFullPoolThatCompletesAlmostNothing).
const timeoutsPerCompletion = 100

// An overloadDetector gathers the evidence for each of the TripOn settings.
type overloadDetector struct {
	queue streak // for TripOnQueue

	timeouts            streak // for TripOnTimeouts
	timedOut, completed int64  // during that streak

	wasCalm bool // for TripOnSpike: the last sample was under the high mark, with no queue

	swings     int // for TripOnSwings: the rises from the low mark to a queue
	firstSwing time.Time
	wasLow     bool // demand has been at the low mark since the last swing
}

// detect takes in a sample, and returns the reason to trip, if there is one, and whether it is that of TripOnTimeouts.
func (d *overloadDetector) detect(o *observation, canGrow bool) (reason string, stalled bool) {
	cfg := &o.cfg
	waiting := max(o.Current.WaitingRequests, o.Window.Peak.WaitingRequests)
	demand := o.peakActive + waiting
	full := waiting > 0 && o.atHighMark(o.limit)
	stuck := full && !canGrow

	queued := d.queue.lasted(stuck && o.Current.WaitingRequests > 0, o.now, cfg.TripAfter)
	timingOut := d.keepsTimingOut(o, stuck && !o.dialsFail()) // failed dials are for the breaker itself to judge
	spiked := d.wasCalm && float64(demand) >= cfg.TripOnSpike*float64(o.bounds.MaxCapacity)
	d.wasCalm = waiting == 0 && !o.atHighMark(o.limit)
	d.countSwings(o, full, o.atLowMark(demand, o.limit))

	switch {
	case cfg.TripOnTimeouts && timingOut:
		return fmt.Sprintf("acquires have kept timing out for %v at a limit of %d, and almost nothing completes", cfg.TripAfter, o.limit), true
	case cfg.TripOnQueue && queued:
		return fmt.Sprintf("callers have been queueing for %v at a limit of %d", cfg.TripAfter, o.limit), false
	case cfg.TripOnSpike > 0 && spiked:
		return fmt.Sprintf("demand jumped to %d callers, and MaxCapacity is %d", demand, o.bounds.MaxCapacity), false
	case cfg.TripOnSwings > 0 && d.swings >= cfg.TripOnSwings:
		return fmt.Sprintf("demand rose from the low mark to above the limit %d times within %v", d.swings, cfg.TripAfter), false
	}
	return "", false
}

// keepsTimingOut judges a period of at least TripAfter that begins and ends with a
// timeout, so that one burst of timeouts that has passed trips nothing.
func (d *overloadDetector) keepsTimingOut(o *observation, stuck bool) bool {
	if !stuck {
		d.timeouts = streak{}
	}
	if d.timeouts.began.IsZero() {
		d.timedOut, d.completed = 0, 0
	}
	d.timedOut += o.timedOut
	d.completed += o.completed + o.discarded // either frees a slot for a waiter
	if o.timedOut == 0 || !d.timeouts.lasted(stuck, o.now, o.cfg.TripAfter) {
		return false
	}
	d.timeouts = streak{}
	return d.timedOut >= timeoutsPerCompletion*d.completed
}

func (d *overloadDetector) countSwings(o *observation, full, low bool) {
	if o.since(d.firstSwing) > o.cfg.TripAfter {
		d.swings = 0
	}
	if full && d.wasLow {
		if d.swings++; d.swings == 1 {
			d.firstSwing = o.now
		}
	}
	d.wasLow = low || d.wasLow && !full
}
