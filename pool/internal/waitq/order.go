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
	waiters list[L]
	classes []*class[L]
	totals  LevelTotals

	passedOver  int           // loans in a row that went to other levels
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
	}
	if q.ShareTurns {
		return l.mostOwed().next(now)
	}
	turn, longest := l.waiters.first().class, time.Duration(-1)
	for _, c := range l.classes {
		if w := c.first(); w != nil {
			if claim := c.claim(&w.Caller, now); claim > longest || claim == longest && w.Sequence < turn.first().Sequence {
				turn, longest = c, claim
			}
		}
	}
	return turn.next(now)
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

// In order of arrival, a class that cannot wait as long as the queue takes gets nothing. In
// the random order of database/sql it gets a share, in proportion to its waiters. With
// ShareTurns each class earns that share of every turn as credit, and pays one for a turn.

// maxCredit bounds what a class can save up, or owe.
const maxCredit = 2

// mostOwed returns the class with waiters that has the most credit.
func (l *level[L]) mostOwed() *class[L] {
	most := l.waiters.first().class
	for _, c := range l.classes {
		if c.waiting > 0 && c.credit > most.credit {
			most = c
		}
	}
	return most
}

// settleTurn shares out the credit for a turn that the given class is about to take.
func (l *level[L]) settleTurn(served *class[L]) {
	var all int64
	for _, c := range l.classes {
		all += c.demand()
	}
	served.credit--
	for _, c := range l.classes {
		c.credit = min(max(c.credit+float64(c.demand())/float64(all), -maxCredit), maxCredit)
	}
}
