package faultproxy

import "sync"

// Counts is what clients have done since the start or the last ResetCounts.
type Counts struct {
	// Dials is the connections made, refused ones included, but not cancel
	// requests.
	Dials int
	// Cancels is the connections that carried a PostgreSQL cancel request.
	Cancels int
	// Open is the sessions that have sent or received something, and that the
	// client has neither closed nor seen closed.
	Open int
	// PeakOpen is the highest Open. The proxy may see a dial before a close
	// that the client made just earlier, so it can overstate.
	PeakOpen int
	// RoundTrips is how often a server spoke after its client had, log-ins
	// included.
	RoundTrips int
}

type tally struct {
	mu sync.Mutex
	Counts
}

func (t *tally) update(change func(*Counts)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.Counts)
	t.PeakOpen = max(t.PeakOpen, t.Open)
}

// Counts returns the present counts.
func (p *Proxy) Counts() (counts Counts) {
	p.tally.update(func(c *Counts) { counts = *c })
	return counts
}

// ResetCounts starts all counts afresh, except Open.
func (p *Proxy) ResetCounts() {
	p.tally.update(func(c *Counts) { *c = Counts{Open: c.Open} })
}
