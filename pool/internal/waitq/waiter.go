package waitq

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A Caller is what the queue and the pool know of a call that waits.
type Caller struct {
	Ctx context.Context
	// Sequence orders the call among the pool's dials and resets.
	Sequence uint64
	// Arrived is when the call first had to wait.
	Arrived clock.Instant
	// Deadline is that of the caller's work, which may be later than the end of its wait.
	Deadline clock.Instant
	// Pass says whether the call is a probe of a half-open breaker.
	Pass circuit.Pass
}

// A Waiter is a call in the queue, which waits for a lease of type L. Grant, Fail
// and Leave each take it off the queue under the pool's lock, so exactly one of them
// ends the wait. After Result it can be used for another call.
type Waiter[L any] struct {
	Caller

	older, newer *Waiter[L]
	list         *list[L] // nil unless it is queued
	trial        bool     // see loadShedder

	lease    L
	err      error
	finished atomic.Bool // publishes lease and err
	spinning atomic.Bool

	// These outlive a call, so a notification may be left over from the last one.
	wake    clock.Signal
	timeout *time.Timer
}

// NewWaiter returns a waiter that is in no queue.
func NewWaiter[L any]() *Waiter[L] { return &Waiter[L]{wake: clock.NewSignal()} }

// A Wakeup says why Sleep returned.
type Wakeup int

// The reasons to wake. After any but Finished the waiter may still be queued.
const (
	Finished Wakeup = iota // the result is ready
	Canceled               // the context is done
	TimedOut               // the time to give up has come
	Spin                   // the waiter has been made the spinner
)

// Sleep blocks until there is something for the waiter to do.
func (w *Waiter[L]) Sleep(c *clock.Clock, now, giveUpAt clock.Instant) Wakeup {
	if w.finished.Load() {
		return Finished
	}
	if giveUpAt != clock.Never {
		if w.timeout == nil {
			w.timeout = time.AfterFunc(giveUpAt-now, w.wake.Notify)
		} else {
			w.timeout.Reset(giveUpAt - now)
		}
		defer w.timeout.Stop()
	}
	for done := w.Ctx.Done(); ; {
		notified := w.wake.Wait(done)
		switch {
		case w.finished.Load():
			return Finished
		case !notified:
			return Canceled
		case giveUpAt != clock.Never && c.Now() >= giveUpAt:
			return TimedOut
		case w.spinning.Load():
			return Spin
		}
	}
}

// Result returns how a finished wait ended, and resets the waiter for another call.
func (w *Waiter[L]) Result() (L, error) {
	lease, err := w.lease, w.err
	var none L
	w.Ctx, w.lease, w.err, w.trial = nil, none, nil, false
	w.finished.Store(false)
	return lease, err
}

// Queued reports whether the waiter is in a queue. It needs the pool's lock.
func (w *Waiter[L]) Queued() bool { return w.list != nil }

// Finish ends the wait of a waiter that is in no queue, without waking it. From then
// on its goroutine may reuse it, so nobody else may touch any field but wake.
func (w *Waiter[L]) Finish(err error) {
	w.err = err
	w.finished.Store(true)
}
