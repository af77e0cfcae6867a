package pingplan

import (
	"cmp"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// TestTimeouts covers each of these.
const (
	// Longest bounds the ping of a caller who has no deadline.
	Longest = time.Minute
	// shortest keeps a caller that is nearly out of time from condemning a sound connection.
	shortest = 100 * time.Millisecond
	// shortestInBackground is the least for a ping that no caller waits for.
	shortestInBackground = time.Second
)

// Timeouts gives the timeouts of one pool's pings. It is safe for concurrent use.
type Timeouts struct {
	// Fixed, if set, is the timeout of every ping.
	Fixed time.Duration

	average clock.Average
}

// Succeeded records the time of a ping that worked.
func (t *Timeouts) Succeeded(took time.Duration) { t.average.Add(took) }

// ForCaller returns the timeout of a ping that a caller waits for, given the caller's
// deadline and the usual time of a dial. If openEnded is true nothing but Longest bounds
// it, and that should start again if the caller leaves.
//
// The ping gets a third of the caller's time, so that a new connection can still serve
// the caller. Under a short deadline it gets two fifths: if it is slower than that, the
// caller's own request would not have made it either.
func (t *Timeouts) ForCaller(now, deadline clock.Instant, dialTime time.Duration) (timeout time.Duration, openEnded bool) {
	switch {
	case t.Fixed > 0:
		return t.Fixed, false
	case deadline == clock.Never:
		return Longest, true
	}
	left := deadline - now
	part := min(left/5*2, max(left/3, time.Second), Longest)
	return max(part, shortest, t.slowest(dialTime)), false
}

// InBackground returns the timeout of a heartbeat or a recheck.
func (t *Timeouts) InBackground(dialTime time.Duration) time.Duration {
	return cmp.Or(t.Fixed, max(shortestInBackground, 2*t.slowest(dialTime)))
}

// slowest is more than a ping that works should take on this network. A dial takes a
// few round trips, and is the only measure until a ping has been timed.
func (t *Timeouts) slowest(dialTime time.Duration) time.Duration {
	return min(2*dialTime, cmp.Or(8*t.average.Load(), clock.Never))
}
