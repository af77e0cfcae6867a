package waitq

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A Caller is what the queue and the pool know of a call that waits.
type Caller struct {
	Ctx context.Context
	// Done is Ctx.Done(), so that no method of the context runs under the pool's lock.
	Done     <-chan struct{}
	Request  RequestID
	Priority Priority
	// Sequence numbers the call among the pool's waiters, dials and resets. It tells whether a
	// failed dial began after the caller came, and whether the caller came before a reset.
	Sequence uint64
	// Arrived is when the call first had to wait.
	Arrived clock.Instant
	// Deadline is that of the context, which may also bound the caller's work. GiveUpAt is when
	// the pool's own timeout ends the wait. Either may be Never.
	Deadline, GiveUpAt clock.Instant
	// Member is set if the call can share a connection: see TakeAlong.
	Member *batch.Member
	// Pass says whether the call is a probe of a half-open breaker.
	Pass circuit.Pass
}

// A Waiter is a call in the queue, which waits for a lease of type L. Grant, Fail
// and Leave each take it off the queue under the pool's lock, so exactly one of them
// ends the wait. After Result it can be used for another call.
type Waiter[L any] struct {
	Caller

	inLevel, inClass, inRequest link[Waiter[L]]
	class                       *class[L] // nil unless it is queued
	request                     *request  // nil unless its request has begun
	startsBefore                int64     // its class's count of starts when it came

	lease    L
	err      error
	granted  clock.Instant // zero unless the hand-off is timed
	handOff  HandOff
	finished atomic.Bool // publishes the four above
	spinning atomic.Bool

	// These outlive a call, so a notification may be left over from the last one.
	wake    clock.Signal
	timeout *time.Timer
}

// NewWaiter returns a waiter that is in no queue.
func NewWaiter[L any]() *Waiter[L] {
	w := &Waiter[L]{wake: clock.NewSignal()}
	w.inLevel.item, w.inClass.item, w.inRequest.item = w, w, w
	return w
}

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
func (w *Waiter[L]) Sleep(c *clock.Clock, now clock.Instant) Wakeup {
	if w.finished.Load() {
		return Finished
	}
	if w.GiveUpAt != clock.Never {
		if w.timeout == nil {
			w.timeout = time.AfterFunc(w.GiveUpAt-now, w.wake.Notify)
		} else {
			w.timeout.Reset(w.GiveUpAt - now)
		}
		defer w.timeout.Stop()
	}
	for {
		notified := w.wake.Wait(w.Done)
		switch {
		case w.finished.Load():
			return Finished
		case !notified:
			return Canceled
		case w.GiveUpAt != clock.Never && c.Now() >= w.GiveUpAt:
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
	w.Caller, w.lease, w.err = Caller{}, none, nil
	w.finished.Store(false)
	return lease, err
}

// Queued reports whether the waiter is in a queue. It needs the pool's lock.
func (w *Waiter[L]) Queued() bool { return w.class != nil }

// Finish ends the wait of a waiter that is in no queue, without waking it. From
// then on the waiter's goroutine may reuse it, so nobody else may touch any field but wake.
func (w *Waiter[L]) Finish(err error) {
	w.err = err
	w.finished.Store(true)
}
