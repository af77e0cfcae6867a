package waitq

import (
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/peak"
)

// A Queue holds the waiters of one pool. Its zero value is an empty, unbounded,
// first-in, first-out queue.
type Queue[L any] struct {
	// LIFO serves the newest waiter first.
	LIFO bool
	// MaxWaiters is the bound that Overflows applies. Zero means none, and a
	// negative value that nobody may wait for a connection that is in use.
	MaxWaiters int

	// PeakWaiting is the peak of Waiting.
	PeakWaiting peak.Max

	regular list[L]
	skipped list[L] // served only when the regular list is empty
	waiting atomic.Int32

	progress Progress
	totals   Totals
	shedder  loadShedder
	spinner  *Waiter[L]
	releases rapidReleases
}

// Progress says how the queue is moving, for those who decide whether to dial.
type Progress struct {
	Length int
	// Since is when the queue was last empty.
	Since clock.Instant
	// Returns counts the connections that have come back since then, and LastReturn
	// is when one last did. New connections are not included.
	Returns    int
	LastReturn clock.Instant
	// LastGrant is when a waiter last got any connection, new or not.
	LastGrant clock.Instant
	// OldestArrival is that of the first waiter who has not been skipped, or zero.
	OldestArrival clock.Instant
}

// Totals count from the queue's start.
type Totals struct {
	Arrivals int64
	Grants   int64
	WaitTime time.Duration // of the waiters who were granted a connection
	Shed     int64         // waiters who left after being skipped
}

// Len returns the number of waiters.
func (q *Queue[L]) Len() int { return q.progress.Length }

// Waiting is Len for a caller without the pool's lock. It leaves out a new waiter until Publish.
func (q *Queue[L]) Waiting() int { return int(q.waiting.Load()) }

// Progress returns how the queue is moving.
func (q *Queue[L]) Progress() Progress {
	p := q.progress
	if w := q.regular.oldest; w != nil {
		p.OldestArrival = w.Arrived
	}
	return p
}

// Totals returns the running totals.
func (q *Queue[L]) Totals() Totals { return q.totals }

// Add queues w. A waiter that is back again, because the connection that it was
// granted proved unusable, goes where it will be served next.
func (q *Queue[L]) Add(w *Waiter[L], now clock.Instant, again bool) {
	if q.Len() == 0 {
		q.progress.Since, q.progress.Returns = now, 0
	}
	q.progress.Length++
	q.totals.Arrivals++
	if again && !q.LIFO {
		q.regular.pushOldest(w)
	} else {
		q.regular.pushNewest(w)
	}
}

// Publish includes new waiters in Waiting and its peak. The pool calls it once it has
// tried to serve them, so that a caller who is served or rejected at once never shows.
func (q *Queue[L]) Publish() {
	if n := int32(q.Len()); n != q.waiting.Load() {
		q.waiting.Store(n)
		q.PeakWaiting.Raise(n)
	}
}

func (q *Queue[L]) remove(w *Waiter[L]) {
	w.list.remove(w)
	q.progress.Length--
	if q.Len() < q.Waiting() {
		q.waiting.Store(int32(q.Len()))
	}
	q.stopSpinner(w)
}

// Overflows reports whether more callers wait than MaxWaiters allows. As many may
// always wait as there are connections coming, by a dial or from a check.
func (q *Queue[L]) Overflows(coming int) bool {
	return q.MaxWaiters != 0 && q.Len() > max(q.MaxWaiters, coming)
}

// Oldest returns the first waiter who has not been skipped, or nil.
func (q *Queue[L]) Oldest() *Waiter[L] { return q.regular.oldest }

// All yields the waiters, newest first and skipped ones last. The loop may end the wait of each.
func (q *Queue[L]) All(yield func(*Waiter[L]) bool) {
	for _, l := range [...]*list[L]{&q.regular, &q.skipped} {
		for w := l.newest; w != nil; {
			older := w.older
			if !yield(w) {
				return
			}
			w = older
		}
	}
}

// Grant ends w's wait with a lease. The result is for EndLoan.
func (q *Queue[L]) Grant(w *Waiter[L], lease L, now clock.Instant) Loan {
	loan := Loan{arrived: w.Arrived, granted: now, deadline: w.Deadline, trial: w.trial}
	q.progress.LastGrant = now
	q.totals.Grants++
	q.totals.WaitTime += now - w.Arrived
	w.lease = lease
	q.wake(w, nil)
	return loan
}

// Fail ends w's wait with an error.
func (q *Queue[L]) Fail(w *Waiter[L], err error) { q.wake(w, err) }

// FailAll ends every wait with an error, and returns how many.
func (q *Queue[L]) FailAll(err error) int {
	n := q.Len()
	for w := range q.All {
		q.Fail(w, err)
	}
	return n
}

// wake finishes w before it notifies. In the other order w could wake, find no result and sleep for ever.
func (q *Queue[L]) wake(w *Waiter[L], err error) {
	q.remove(w)
	w.Finish(err)
	w.wake.Notify()
}

// Leave takes a waiter that has given up off the queue, for its own goroutine to
// Finish. It returns false if the wait has already ended. The caller must then use
// that result, which is how no connection is lost to a waiter that leaves.
func (q *Queue[L]) Leave(w *Waiter[L]) bool {
	if !w.Queued() {
		return false
	}
	if w.list == &q.skipped {
		q.totals.Shed++
	}
	q.remove(w)
	return true
}

// NoteReturn records that a connection came back while callers were waiting.
func (q *Queue[L]) NoteReturn(now clock.Instant) {
	q.progress.Returns++
	q.progress.LastReturn = now
}
