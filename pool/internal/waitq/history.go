package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// This file records what befalls the callers of a class. shed.go draws the conclusions.
const (
	// A class counts as losing for this many times as long as its last lost caller had waited.
	losingFor = 4
	// A loan that is cut off ends at most this long after its deadline, if the connection is kept.
	cutOffDelay = 10 * time.Millisecond
)

// A task is the work that must fit in one allowance: all calls of a request if they share
// a deadline, and otherwise one call.
type task struct {
	arrived clock.Instant
	// continued says that the task had begun before the present call.
	continued bool
	// request is nil unless the task may have several calls.
	request *request
}

func (w *Waiter[L]) task() task {
	if r := w.request; r != nil && r.deadline == w.Deadline && w.Done != nil {
		return task{arrived: r.arrived, continued: true, request: r}
	}
	return task{arrived: w.Arrived}
}

// A lateStart is what becomes of callers who are served with too little time left.
type lateStart uint8

const (
	// Their work ends with their contexts. Zero is for a class that has shown neither.
	isCutOff lateStart = iota + 1
	// Their work goes on: the deadline was for Acquire alone.
	finishes
)

// A history is what the queue has seen of one class.
type history struct {
	// starts counts the turns that went to a call of no begun request.
	starts      int64
	lateStart   lateStart
	usual       cost
	longestHold recentMax
	spread      spread

	losingUntil clock.Instant
	// lostAfter is the longest that the callers who were lost in this period had stayed.
	lostAfter recentMax
}

func (h *history) losing(now clock.Instant) bool { return now < h.losingUntil }

// noteLoss records a task that failed because it had to wait.
func (h *history) noteLoss(t task, now clock.Instant) {
	if !h.losing(now) {
		h.lostAfter = recentMax{}
	}
	h.lostAfter.add(now - t.arrived)
	h.losingUntil = max(h.losingUntil, now+losingFor*(now-t.arrived))
}

// noteLeft records a waiter who gave up.
func (h *history) noteLeft(t task, now clock.Instant) {
	h.noteLoss(t, now)
	if t.continued {
		h.noteCutOff()
	}
}

// noteCutOff records the failure of a task, which has counted as finished since its first call.
func (h *history) noteCutOff() {
	h.lateStart = isCutOff
	h.usual.finished = max(h.usual.finished-1, 0)
}

// A Loan is the queue's record of a connection that it granted, until EndLoan.
type Loan struct {
	Priority Priority

	task
	class             *history
	granted, deadline clock.Instant
	done              <-chan struct{}
}

// EndLoan tells the queue that a loan has ended, whether that cost the connection, and how long it takes to open one.
func (q *Queue[L]) EndLoan(loan Loan, discarded bool, dialTime time.Duration, now clock.Instant) {
	q.longestHold.add(now - loan.granted)
	loan.class.noteEnd(&loan, discarded, dialTime, now)
	l := &q.levels[loan.Priority]
	l.losingUntil = max(l.losingUntil, loan.class.losingUntil)
}

// LongestHold returns the longest of the recent holds, or zero.
func (q *Queue[L]) LongestHold() time.Duration { return q.longestHold.load() }

func (h *history) noteEnd(loan *Loan, discarded bool, dialTime time.Duration, now clock.Instant) {
	waited, held := loan.granted-loan.arrived, now-loan.granted
	cutOff := h.wasCutOff(loan, discarded, now)
	h.longestHold.add(held)
	took := held
	if loan.request != nil { // Its pauses and later waits take from its time too.
		took = max(now-clock.Instant(loan.request.active.Swap(int64(now))), 0)
	}
	if !loan.continued {
		h.usual.fade(samplesKept)
		h.spread.noteTry(held, dialTime, !cutOff)
		if !h.losing(now) || waited < h.lostAfter.load()/2 {
			h.spread.noteWhole(held, !cutOff)
		}
	}
	h.usual.add(took, !loan.continued)
	if !cutOff {
		return
	}
	h.noteCutOff()
	// A statement that hangs is cut off too, but the queue is not to blame for that.
	if waited > held {
		h.noteLoss(loan.task, now)
	}
}

// wasCutOff reports whether a loan ended because its caller ran out of time.
func (h *history) wasCutOff(loan *Loan, discarded bool, now clock.Instant) bool {
	overrun := now - loan.deadline
	if discarded {
		return overrun >= 0 || clock.IsClosed(loan.done)
	}
	if overrun > cutOffDelay {
		h.lateStart = finishes
	}
	return overrun >= 0 && h.lateStart != finishes
}
