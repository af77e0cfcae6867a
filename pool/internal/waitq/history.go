package waitq

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// This file records what befalls the callers of a class. shed.go draws the conclusions.
const (
	// A class counts as losing for this many times as long as its last lost caller had waited.
	losingFor = 4
	// The patience of callers who are cancelled is taken from this many losses.
	lossesKept = 8
	// A loan that is cut off ends at most this long after its deadline, if the connection is kept.
	cutOffDelay = 10 * time.Millisecond
	// Timers and goroutines are taken to be late by less than one part in this many.
	lateness = 10
	// A loan that waited in vain for a second connection is outweighed by this many others.
	// The count stops at mostNesting.
	nestingWeight, mostNesting = 8, 32
)

// A history is what the queue has seen of one class.
type history struct {
	holds    holds
	flow     flow
	lastTurn clock.Instant

	// cutOff says that the callers' work ends with their contexts, and outlives that it was seen
	// not to. A deadline on Acquire alone looks like any other until then.
	cutOff, outlives bool
	// nesting is above zero while callers hold one connection and give up waiting for another.
	nesting int

	episode
}

// A flow counts the callers who have lately joined the queue, and those who have finished their work.
type flow struct {
	arrived, finished float64
	at                clock.Instant
}

// age lets the counts fade, so that they cover about half the longest wait.
func (f *flow) age(longestWait time.Duration, now clock.Instant) {
	if now > f.at {
		kept := float64(longestWait) / float64(longestWait+2*(now-f.at))
		f.arrived, f.finished, f.at = f.arrived*kept, f.finished*kept, now
	}
}

// An episode is a period in which a class keeps losing callers to the queue.
type episode struct {
	since, losingUntil clock.Instant
	lostAfter          time.Duration // how long the last lost caller had been in its call

	// lastMissed is when a place last ran out, or had its turn too late for some of the class's holds.
	lastMissed clock.Instant

	// canceledAfter has that time for the latest losses, or Never for those that were not
	// cancellations. Its median is all that is known of when callers will be cancelled.
	canceledAfter [lossesKept]time.Duration
	losses        int64
	usualCancel   time.Duration
}

func (e *episode) losing(now clock.Instant) bool { return now < e.losingUntil }

// noteLoss records a caller who left the queue, or was cut off because it had waited.
func (e *episode) noteLoss(after time.Duration, canceled bool, now clock.Instant) {
	if !e.losing(now) {
		*e = episode{since: now}
	}
	e.lostAfter, e.losingUntil = after, max(e.losingUntil, now+losingFor*after)
	if !canceled {
		after = clock.Never
	}
	e.canceledAfter[e.losses%lossesKept] = after
	e.losses++
	sorted, known := e.canceledAfter, min(e.losses, lossesKept)
	slices.Sort(sorted[:known])
	e.usualCancel = sorted[(known-1)/2]
}

// outlasted reports whether a caller has stayed for longer than those who are cancelled usually do.
func (e *episode) outlasted(s span, now clock.Instant) bool {
	waited := now - s.arrived
	return waited-waited/lateness > e.usualCancel
}

// end returns when a caller's context will probably end, or Never.
func (e *episode) end(s span, now clock.Instant) clock.Instant {
	if !e.losing(now) || e.outlasted(s, now) {
		return s.deadline
	}
	return min(s.deadline, clock.After(s.arrived, e.usualCancel))
}

// A span is when a caller came, and its context's deadline.
type span struct{ arrived, deadline clock.Instant }

func (c *Caller) span() span { return span{c.Arrived, c.Deadline} }

// A Loan is the queue's record of a connection that it granted, until EndLoan.
type Loan struct {
	Priority Priority

	span
	class   *history
	granted clock.Instant
	done    <-chan struct{}
}

// A departure describes a waiter who gave up.
type departure struct {
	done    <-chan struct{}
	arrived clock.Instant
}

// EndLoan tells the queue that a loan has ended, and whether that cost the connection.
func (q *Queue[L]) EndLoan(loan Loan, discarded bool, now clock.Instant) {
	q.longestHold.add(now - loan.granted)
	h := loan.class
	// Calls that run side by side may share a context too, but they do not wait for each other's grants.
	if loan.done != nil && loan.done == q.lastLeft.done && q.lastLeft.arrived >= loan.granted {
		h.nesting = min(h.nesting+nestingWeight, mostNesting)
	} else {
		h.nesting = max(h.nesting-1, 0)
	}
	h.learn(loan, discarded, now)
	l := &q.levels[loan.Priority]
	l.losingUntil = max(l.losingUntil, h.losingUntil)
}

// LongestHold returns the longest of the recent holds, or zero.
func (q *Queue[L]) LongestHold() time.Duration { return q.longestHold.load() }

// learn must not take a loan for cut off that ended near its deadline by chance. Late callers
// would then be passed over, and so none could show that its work outlives its context.
func (h *history) learn(loan Loan, discarded bool, now clock.Instant) {
	hold, overrun := now-loan.granted, now-loan.deadline
	canceled := discarded && overrun < 0 && clock.IsClosed(loan.done)
	atDeadline := overrun >= 0 && overrun <= min(cutOffDelay, (now-loan.arrived)/lateness)
	switch {
	case canceled, discarded && (atDeadline || overrun >= 0 && !h.outlives):
		h.cutOff, h.outlives = true, false
	case discarded:
		return
	case atDeadline && !h.outlives && (h.cutOff || h.holds.mostlyLonger(hold+hold/lateness)):
		h.cutOff = true
	default:
		if overrun >= 0 && !atDeadline {
			h.cutOff, h.outlives = false, true
		}
		h.holds.add(hold)
		h.flow.finished++
		return
	}
	if h.holds.within(hold).chance >= 0.5 {
		h.holds.add(2 * hold) // a guess at what it needed, so that the queue follows a server that slows down
	}
	if loan.granted-loan.arrived > hold/4 { // The queue is not to blame if the caller hardly waited.
		h.noteLoss(now-loan.arrived, canceled, now)
	}
}
