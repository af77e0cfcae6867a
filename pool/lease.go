package pool

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// A Lease is the sole right to one connection, until the first call of Release,
// Destroy, Fail or Detach on it or on any copy of it. Later calls do nothing,
// even once the connection has gone to someone else. So does a zero Lease.
type Lease[T any] struct {
	slot  *idle.Slot[slotData[T]]
	word  idle.Word // the slot's word when the loan was made
	value T
}

func newLease[T any](s *idle.Slot[slotData[T]], loan idle.Word) Lease[T] {
	return Lease[T]{s, loan, s.Data.value}
}

// Value returns the connection. It must not be used after the lease has ended.
func (l Lease[T]) Value() T { return l.value }

// Release gives the connection back for reuse.
func (l Lease[T]) Release() {
	s := l.slot
	if s == nil {
		return
	}
	p := s.Data.pool
	// The swap fails if the lease has ended, or if anyone has marked the slot.
	if p.gate.stopsRelease(l.word, slowRelease) || !s.Release(l.word) {
		p.releaseSlow(l)
		return
	}
	p.publish(s)
}

// Destroy closes the connection, in the background. It is for one that is in
// an unknown state through no fault of the server, as after a cancellation.
func (l Lease[T]) Destroy() { l.discard(nil, closeDiscarded) }

// Fail closes a connection that err showed to be broken. It counts towards
// opening the breaker, and has the idle connections checked.
func (l Lease[T]) Fail(err error) {
	switch {
	case err == nil:
		l.discard(errors.New("a connection was reported broken"), closeBroken)
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		l.Destroy() // the caller's own deadline says nothing of the server
	default:
		l.discard(err, closeBroken)
	}
}

// Detach takes the connection out of the pool for good. The caller must close it.
func (l Lease[T]) Detach() { l.discard(nil, closeDetached) }

func (l Lease[T]) discard(cause error, reason closeReason) {
	if l.slot == nil || !l.slot.EndLoan(l.word) {
		return
	}
	p := l.slot.Data.pool
	heldFor, timed := l.endTiming()
	p.discard(l.slot, reason, cause)
	if timed {
		p.observers.released(heldFor)
	}
}
