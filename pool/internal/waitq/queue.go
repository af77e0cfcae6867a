package waitq

import (
	"cmp"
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
	// ShareTurns has the classes of a level share its turns while any of them loses callers: see drawClass.
	ShareTurns bool
	// MaxWaiters is the bound that Overflow applies. Zero means none, and a
	// negative value that nobody may wait for a connection that is in use.
	MaxWaiters int

	// Requests must be set if any caller has a Request.
	Requests *Requests

	// PeakWaiting is the peak of Waiting.
	PeakWaiting peak.Max

	levels      [Priorities]level[L]
	waiting     atomic.Int32
	lowWaiting  atomic.Int32
	unpublished *Waiter[L]
	siblings    map[RequestID]*list[Waiter[L]] // see addSibling

	progress      Progress
	totals        Totals
	lastServed    uint64 // the highest Sequence of any waiter who was served
	longestHold   recentMax
	spinner       *Waiter[L]
	releases      rapidReleases
	quickHandOffs atomic.Bool // see HandOff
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
	// OldestArrival is that of the longest waiter, or zero.
	OldestArrival clock.Instant
}

// Totals count from the queue's start.
type Totals struct {
	Arrivals int64
	Grants   int64
}

// LevelTotals are the figures of one priority. All but Waiting count from the queue's start.
type LevelTotals struct {
	Waiting int
	// Waits counts the waiters who were served, after WaitTime in all.
	Waits    int64
	WaitTime time.Duration
	// Shed counts the waiters who gave up after one who came later was served.
	Shed int64
}

// Len returns the number of waiters.
func (q *Queue[L]) Len() int { return q.progress.Length }

// Waiting is Len for a caller without the pool's lock. It leaves out a new waiter until Publish.
func (q *Queue[L]) Waiting() int { return int(q.waiting.Load()) }

// LowWaiting returns how many of Waiting have Low priority. It needs no lock.
func (q *Queue[L]) LowWaiting() int { return int(q.lowWaiting.Load()) }

// Progress returns how the queue is moving.
func (q *Queue[L]) Progress() Progress {
	p := q.progress
	if w := q.Oldest(); w != nil {
		p.OldestArrival = w.Arrived
	}
	return p
}

// Totals returns the running totals.
func (q *Queue[L]) Totals() Totals { return q.totals }

// TotalsOf returns the figures of one priority.
func (q *Queue[L]) TotalsOf(p Priority) *LevelTotals { return &q.levels[p].totals }

// Add queues w. A waiter that is back again, because the connection that it was
// granted proved unusable, goes to the front of its level.
func (q *Queue[L]) Add(w *Waiter[L], now clock.Instant, again bool) {
	if q.Len() == 0 {
		q.progress.Since, q.progress.Returns = now, 0
	}
	q.progress.Length++
	q.totals.Arrivals++
	q.unpublished = w
	l, asOldest := &q.levels[w.Priority], again && !q.LIFO
	l.totals.Waiting++
	l.waiters.push(&w.inLevel, asOldest)
	q.join(w, asOldest, now)
	w.class.tickets.add(w.Arrived)
}

// Publish includes new waiters in Waiting and its peak. The pool calls it once it has
// tried to serve them, so that a caller who is served or rejected at once never shows.
func (q *Queue[L]) Publish() {
	q.unpublished = nil
	if n := int32(q.levels[Low].totals.Waiting); n != q.lowWaiting.Load() {
		q.lowWaiting.Store(n)
	}
	if n := int32(q.Len()); n != q.waiting.Load() {
		q.waiting.Store(n)
		q.PeakWaiting.Raise(n)
	}
}

func (q *Queue[L]) remove(w *Waiter[L]) {
	w.inLevel.unlink()
	w.inClass.unlink()
	q.removeSibling(w)
	if w.class.waiting() == 0 {
		w.class.tickets.dropAll()
	}
	w.class, w.request = nil, nil
	l := &q.levels[w.Priority]
	if l.totals.Waiting--; l.totals.Waiting == 0 {
		l.passedOver = 0
	}
	if w.Priority == Low && l.totals.Waiting < q.LowWaiting() {
		q.lowWaiting.Store(int32(l.totals.Waiting))
	}
	q.progress.Length--
	if q.Len() < q.Waiting() {
		q.waiting.Store(int32(q.Len()))
	}
	q.stopSpinner(w)
}

// Overflow returns the waiter to turn away if more wait than MaxWaiters allows, or else nil. That is the
// newest of the lowest priority, and if possible one whose request has not begun. As
// many may always wait as there are connections coming, from a dial, a background ping or AfterRelease.
func (q *Queue[L]) Overflow(coming int) *Waiter[L] {
	if q.MaxWaiters == 0 || q.Len() <= max(q.MaxWaiters, coming) {
		return nil
	}
	for w := range q.All {
		return cmp.Or(q.levels[w.Priority].newestFresh(), w)
	}
	return nil
}

// Oldest returns the longest waiter, or nil.
func (q *Queue[L]) Oldest() (oldest *Waiter[L]) {
	for i := range q.levels {
		if w := q.levels[i].waiters.first(); w != nil && (oldest == nil || w.Arrived < oldest.Arrived) {
			oldest = w
		}
	}
	return oldest
}

// OldestOf returns the first waiter of one priority, or nil.
func (q *Queue[L]) OldestOf(p Priority) *Waiter[L] { return q.levels[p].waiters.first() }

// All yields the waiters with the least claim first: those of the lowest priority, and
// of them the newest. The loop may end the wait of each.
func (q *Queue[L]) All(yield func(*Waiter[L]) bool) {
	for i := range highestFirst {
		for k := q.levels[highestFirst[Priorities-1-i]].waiters.newest; k != nil; {
			older := k.older
			if !yield(k.item) {
				return
			}
			k = older
		}
	}
}

// Grant ends w's wait with a lease. The Loan is for EndLoan.
func (q *Queue[L]) Grant(w *Waiter[L], lease L, now clock.Instant) (Loan, HandOff) {
	loan := Loan{Priority: w.Priority, class: &w.class.history, granted: now, deadline: w.Deadline, done: w.Done}
	q.progress.LastGrant = now
	loan.task = q.noteServed(w, now)
	w.lease = lease
	handOff := q.beginHandOff(w, now)
	q.wake(w, nil)
	return loan, handOff
}

// noteServed counts the turn of a waiter who is still queued.
func (q *Queue[L]) noteServed(w *Waiter[L], now clock.Instant) task {
	l := &q.levels[w.Priority]
	q.totals.Grants++
	q.lastServed = max(q.lastServed, w.Sequence)
	// A Low caller may go through the queue even if a connection is free for it.
	if w.Priority != Low || w != q.unpublished {
		l.totals.Waits++
		l.totals.WaitTime += now - w.Arrived
	}
	w.class.lastTurn = now
	w.class.expireTickets(now)
	w.class.tickets.dropOldest()
	q.passOverAllBut(l)
	return q.noteCall(w, now)
}

// Fail ends w's wait with an error.
func (q *Queue[L]) Fail(w *Waiter[L], err error) {
	w.class.tickets.dropNewest()
	q.wake(w, err)
}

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
// Finish. The first result is false if the wait has already ended. The caller must then use
// that result, which is how no connection is lost to a waiter that leaves.
func (q *Queue[L]) Leave(w *Waiter[L], now clock.Instant) (left, shed bool) {
	if !w.Queued() {
		return false, false
	}
	l := &q.levels[w.Priority]
	if shed = w.Sequence < q.lastServed; shed {
		l.totals.Shed++
	}
	w.class.noteLeft(w.task(), now)
	w.class.expireTickets(now)
	l.losingUntil = max(l.losingUntil, w.class.losingUntil)
	q.remove(w)
	return true, shed
}

// NoteReturn records that a connection came back while callers were waiting. NoteRelease includes it.
func (q *Queue[L]) NoteReturn(now clock.Instant) {
	q.progress.Returns++
	q.progress.LastReturn = now
}
