package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// lifoMaxWait keeps last in, first out from starving a waiter that has no deadline.
// After this long it is served. See TestNext.
const lifoMaxWait = time.Second

// A level holds the waiters of one priority.
type level[L any] struct {
	waiters list[Waiter[L]]
	classes []*class[L]
	totals  LevelTotals

	hasPlaces   bool          // see place.go
	passedOver  int32         // loans in a row that went to other levels
	losingUntil clock.Instant // the latest of its classes'
}

// Next returns the waiter to serve, or nil if there is none that may be served.
// The caller need not serve it.
func (q *Queue[L]) Next(now clock.Instant, mayServeLow LowRule) *Waiter[L] {
	q.due = nil
	l := q.nextLevel(mayServeLow)
	switch {
	case l == nil:
		return nil
	case q.LIFO:
		return l.nextLIFO(now)
	case !l.needsPlaces(now):
		l.clearPlaces()
		return l.waiters.first()
	}
	return q.nextByPlace(l, now)
}

func (l *level[L]) nextLIFO(now clock.Instant) *Waiter[L] {
	next := l.waiters.last()
	for _, c := range l.classes {
		if w := c.first(); w != nil && w.Deadline == clock.Never && now-w.Arrived >= lifoMaxWait && w.Arrived < next.Arrived {
			next = w
		}
	}
	return next
}
