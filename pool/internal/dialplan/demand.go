package dialplan

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A burst of callers with short holds is over before a dial could finish, so a dial for each of
// them would only load the server. So a new queue gets one dial, and a grace period in which to
// show whether releases will drain it. See TestDialsFollowDemand.
const (
	// The period is this part of a dial's time.
	gracePart = 12
	// It is no longer than this, which is also how long a queue waits for connections that are being checked.
	longestGrace = 20 * time.Millisecond
)

// meetDemand is the plan while dials work and the limit has room.
func (p *Planner) meetDemand(s Summary) Plan {
	dialTime := p.AverageTime()
	want, lookAgain := p.demand(s, dialTime)

	// Dials that have stalled are left running, but others start in their place.
	live, timeout := p.inFlight, p.stallTimeout(stallFloor)
	for len(live) > 0 && s.Now-live[0].Started >= timeout && p.canCallStalled(live[0], s) {
		live = live[1:]
	}
	if len(live) > 0 && s.Now-live[0].Started < timeout {
		lookAgain = min(lookAgain, live[0].Started+timeout)
	}
	return Plan{Start: min(max(0, want-len(live)), s.Room), LookAgain: min(lookAgain, s.Now+timeout)}
}

// A burst is the callers who began a queue, in the first half of its grace period. Those who come later
// show the rate at which more are to be expected.
type burst struct {
	since    clock.Instant // the queue's
	arrivals int64         // Summary.Arrivals at its end
}

// demand returns how many new connections the queue needs, and when that may change.
func (p *Planner) demand(s Summary, dialTime time.Duration) (want int, lookAgain clock.Instant) {
	q := s.Queue
	age, grace := s.Now-q.Since, min(dialTime/gracePart, longestGrace)
	if p.burst.since != q.Since || age <= grace/2 {
		p.burst = burst{q.Since, s.Arrivals}
	}
	switch {
	case s.Returning >= q.Length && age < longestGrace:
		return 0, q.Since + longestGrace
	case s.Open == 0 || age >= dialTime: // nothing can come back, or the queue has outlasted a dial
		return q.Length, clock.Never
	case age < grace:
		return 1, q.Since + grace
	case s.Now-q.LastReturn >= grace: // the queue is not moving
		return q.Length, clock.Never
	}
	// Dial for those who, at the rates so far, will still be waiting when the first dial ends.
	left := float64(dialTime - age)
	served := float64(q.Returns) * left / float64(age)
	coming := float64(s.Arrivals-p.burst.arrivals) * left / float64(age-grace/2)
	return int(max(1, float64(q.Length)-max(0, served-coming))), min(q.LastReturn+grace, q.Since+dialTime)
}
