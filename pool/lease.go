package pool

import "errors"

// A Lease is the sole right to one connection, until the first call of Release,
// Destroy, Fail or Detach on it or on any copy of it. Later calls do nothing,
// even once the connection has gone to someone else. So does a zero Lease.
type Lease[T any] struct {
	slot  *slot[T]
	word  word
	value T
}

// Value returns the connection. It must not be used after the lease has ended.
func (l Lease[T]) Value() T { return l.value }

// Release gives the connection back for reuse.
func (l Lease[T]) Release() {
	s := l.slot
	if s == nil {
		return
	}
	g := s.pool.gate.load()
	// The swap fails if the lease has ended, or if anyone has flagged the slot.
	if g.diverts(l.word, releaseDetour) || !s.swap(l.word, l.word.ownedBy(idle)) {
		l.releaseSlow()
		return
	}
	s.pool.publish(s, g)
}

// Destroy closes the connection, in the background. It is for one that is in
// an unknown state through no fault of the server, as after a cancellation.
func (l Lease[T]) Destroy() { l.discard(nil, closeDiscarded) }

// Fail closes a connection that err showed to be broken. It counts towards
// opening the breaker, and has the idle connections checked.
func (l Lease[T]) Fail(err error) {
	if err == nil {
		err = errors.New("a connection was reported broken")
	}
	l.discard(err, closeBroken)
}

// Detach takes the connection out of the pool for good. The caller must close it.
func (l Lease[T]) Detach() { l.discard(nil, closeDetached) }

// seize ends the lease and passes the connection to the pool. Of all calls for
// one lease, one succeeds.
func (l Lease[T]) seize() bool {
	if l.slot == nil {
		return false
	}
	from, to := l.slot.update(func(w word) word {
		if w.owner() != lent || w.generation() != l.word.generation() {
			return w
		}
		return w.ownedBy(held)
	})
	return from != to
}
