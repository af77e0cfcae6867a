package pingplan

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Overdue is the set of a pool's pings that are overdue and have not ended. Its zero value is
// empty. It is safe for concurrent use, and locks nothing else under its own lock.
type Overdue struct {
	mu    sync.Mutex
	pings []*Ping // oldest first, so those that have been cut short come first
	cut   int
	size  atomic.Int32
}

// A Ping is one that may become overdue.
type Ping struct {
	// Cancel cuts it short.
	Cancel context.CancelFunc

	ended bool
}

// Add makes the ping overdue, and reports true, unless it has ended.
func (o *Overdue) Add(ping *Ping) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !ping.ended {
		o.pings = append(o.pings, ping)
		o.size.Add(1)
	}
	return !ping.ended
}

// End records that the ping has ended, whether or not it was overdue.
func (o *Overdue) End(ping *Ping) {
	o.mu.Lock()
	defer o.mu.Unlock()
	ping.ended = true
	if i := slices.Index(o.pings, ping); i >= 0 {
		o.pings = slices.Delete(o.pings, i, i+1)
		o.size.Add(-1)
		if i < o.cut {
			o.cut--
		}
	}
}

// Len returns the number of overdue pings.
func (o *Overdue) Len() int { return int(o.size.Load()) }

// MakeRoom cuts overdue pings short until n are ending that way, if there are so many.
func (o *Overdue) MakeRoom(n int) {
	if n <= 0 || o.Len() == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; o.cut < min(n, len(o.pings)); o.cut++ {
		o.pings[o.cut].Cancel()
	}
}
