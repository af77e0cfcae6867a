package waitq

import (
	"math"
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

	passedOver  int32         // loans in a row that went to other levels
	losingUntil clock.Instant // the latest of its classes'
}

// Next returns the waiter to serve, or nil if there is none that may be served.
// The caller need not serve it.
func (q *Queue[L]) Next(now clock.Instant, mayServeLow LowRule) *Waiter[L] {
	l := q.nextLevel(mayServeLow)
	switch {
	case l == nil:
		return nil
	case q.LIFO:
		return l.nextLIFO(now)
	case now >= l.losingUntil:
		return l.waiters.first()
	case q.ShareTurns:
		c, rank := l.drawClass(q.totals.Grants)
		return c.next(turn{drawn: true, rank: rank}, now)
	}
	return l.firstClass(now).next(turn{}, now)
}

// firstClass returns the class whose turn it is, in order of arrival.
func (l *level[L]) firstClass(now clock.Instant) (first *class[L]) {
	earliest := clock.Never
	for _, c := range l.classes {
		if c.waiting() == 0 {
			continue
		}
		if claim := c.claim(now); claim < earliest {
			first, earliest = c, claim
		}
	}
	return first
}

// drawClass returns the class of a waiter picked at random, by the number of the turn, and that waiter's rank in it.
//
// In order of arrival, a class that cannot wait as long as the queue takes gets nothing.
// In the random order of database/sql it gets a share.
func (l *level[L]) drawClass(turn int64) (c *class[L], rank int) {
	_, lot := math.Modf(float64(uint32(turn)) * math.Phi) // Steps of the golden ratio spread more evenly than dice.
	rank = int(lot * float64(l.waiters.len))
	for _, c = range l.classes {
		if rank < c.waiting() {
			break
		}
		rank -= c.waiting()
	}
	return c, rank
}

// newestFresh returns the newest waiter whose request has not begun, or nil.
func (l *level[L]) newestFresh() (newest *Waiter[L]) {
	for _, c := range l.classes {
		if w := c.fresh.last(); w != nil && (newest == nil || w.Sequence > newest.Sequence) {
			newest = w
		}
	}
	return newest
}

func (l *level[L]) nextLIFO(now clock.Instant) *Waiter[L] {
	next := l.waiters.last()
	for _, c := range l.classes {
		if w := c.oldest(); w != nil && w.Deadline == clock.Never && now-w.Arrived >= lifoMaxWait && w.Arrived < next.Arrived {
			next = w
		}
	}
	return next
}
