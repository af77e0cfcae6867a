package dialplan

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A burst of callers with short holds is over before a dial could finish, so a dial
// for each of them would only load the server. See TestDialsFollowDemand.
const (
	// A new queue gets one dial, and a grace period in which to show whether releases
	// will drain it. The period is this part of a dial's time, within the two bounds.
	gracePart     = 12
	shortestGrace = time.Millisecond
	longestGrace  = 20 * time.Millisecond

	// A queue waits this long for connections that are being checked before it dials.
	returningGrace = 20 * time.Millisecond
)

// meetDemand is the plan while dials work and the limit has room.
func (p *Planner) meetDemand(s Summary) Plan {
	dialTime := p.AverageTime()
	want, lookAgain := p.demand(s, dialTime)

	// Dials that have stalled are left running, but others start in their place.
	live, timeout := p.inFlight, stallTimeout(stallFloor, dialTime)
	for len(live) > 0 && s.Now-live[0].Started >= timeout && p.canCallStalled(live[0], s) {
		live = live[1:]
	}
	if len(live) > 0 && s.Now-live[0].Started < timeout {
		lookAgain = min(lookAgain, live[0].Started+timeout)
	}
	return Plan{Start: min(max(0, want-len(live)), s.Room), LookAgain: min(lookAgain, s.Now+timeout)}
}

// A burst is the callers who began a queue, in the first half of its grace period. Those
// who come later show the rate at which more are to be expected.
type burst struct {
	since    clock.Instant // the queue's
	arrivals int64         // Summary.Arrivals at its end
}

// demand returns how many new connections the queue needs, and when that may change.
func (p *Planner) demand(s Summary, dialTime time.Duration) (want int, lookAgain clock.Instant) {
	q := s.Queue
	age := s.Now - q.Since
	grace := min(max(dialTime/gracePart, shortestGrace), longestGrace)
	if p.burst.since != q.Since || age <= grace/2 {
		p.burst = burst{q.Since, s.Arrivals}
	}
	switch {
	case s.Returning >= q.Length && age < returningGrace:
		return 0, q.Since + returningGrace
	case s.Open == 0 || age >= dialTime: // nothing can come back, or the queue has outlasted a dial
		return q.Length, clock.Never
	case age < grace:
		return 1, q.Since + min(grace, dialTime)
	case s.Now-q.LastReturn >= grace: // the queue is not moving
		return q.Length, clock.Never
	}
	// Dial for those who, at the rates so far, will still be waiting when the first dial ends.
	left := float64(dialTime - age)
	served := float64(q.Returns) * left / float64(age)
	coming := float64(s.Arrivals-p.burst.arrivals) * left / float64(age-grace/2)
	return int(max(1, float64(q.Length)-max(0, served-coming))), min(q.LastReturn+grace, q.Since+dialTime)
}
