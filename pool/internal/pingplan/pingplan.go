package pingplan

import (
	"cmp"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// TestTimeouts covers each of these.
const (
	// Longest bounds every ping, but for that of a caller who is still waiting for it.
	Longest = time.Minute
	// longestWithHeartbeat bounds the background pings of a pool that is to find dead connections by itself.
	longestWithHeartbeat = 5 * time.Second
	// shortest keeps a caller that is nearly out of time from doubting a sound connection.
	shortest = 100 * time.Millisecond
	// shortestInBackground is the least for a ping that no caller waits for.
	shortestInBackground = time.Second
)

// Timeouts gives the time limits of one pool's pings. It is safe for concurrent use.
type Timeouts struct {
	// Fixed, if set, is the timeout of every ping, and none is overdue before it.
	Fixed time.Duration
	// Heartbeat is the period of the pool's heartbeat, or zero.
	Heartbeat time.Duration

	average clock.Average
}

// Limits are the two times of a ping, counted from its start. Overdue is never above Timeout.
type Limits struct{ Overdue, Timeout time.Duration }

// Record takes the time of a ping that worked or was cut short. Without the latter, a
// network that has become slower than the limits would never be measured.
func (t *Timeouts) Record(took time.Duration) { t.average.Add(took) }

// ForCaller returns the limits of a ping that a caller waits for, given the caller's
// deadline and the usual time of a dial.
//
// The ping is overdue after a third of the caller's time, so that a new connection can still
// serve the caller. With under three seconds left it gets up to half: if it is slower than
// that, the caller's own request would not have made it either.
func (t *Timeouts) ForCaller(now, deadline clock.Instant, dialTime time.Duration) Limits {
	if t.Fixed > 0 {
		return Limits{t.Fixed, t.Fixed}
	}
	left := deadline - now
	part := min(left/2, max(left/3, time.Second))
	return Limits{min(max(part, shortest, t.upperBound(dialTime)), Longest), Longest}
}

// InBackground returns the limits of a ping that no caller waits for.
func (t *Timeouts) InBackground(dialTime time.Duration) Limits {
	if t.Fixed > 0 {
		return Limits{t.Fixed, t.Fixed}
	}
	overdue, timeout := max(shortestInBackground, 2*t.upperBound(dialTime)), Longest
	if t.Heartbeat > 0 {
		timeout = min(t.Heartbeat, longestWithHeartbeat)
	}
	return Limits{overdue, max(overdue, timeout)}
}

// upperBound is more than a ping that works should take on this network. A dial takes a
// few round trips, and is the only measure until a ping has been timed.
func (t *Timeouts) upperBound(dialTime time.Duration) time.Duration {
	return min(2*dialTime, cmp.Or(8*t.average.Load(), clock.Never))
}
