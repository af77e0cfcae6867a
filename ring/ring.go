package ring

import "sync/atomic"

// A Ring is a bounded lock-free queue, made by [New].
//
// Push allocates one small box, because a single swap can publish no more than a
// word. A ring that copied the value into place would have to reserve the place
// first, and a producer stopped there would make it look full or empty.
type Ring[T any] struct {
	cells []atomic.Pointer[box[T]]
	cursors
}

// A box is never reused. Its value belongs to the producer until the box is in a
// cell, and then to the consumer that moves head past pos.
type box[T any] struct {
	pos   uint64
	value T
}

// New returns an empty ring. It panics unless capacity is from 1 to 2³⁰.
func New[T any](capacity int) *Ring[T] {
	r := new(Ring[T])
	r.cells = make([]atomic.Pointer[box[T]], r.init(capacity))
	return r
}

// Push adds value as the newest item, or returns false if the ring is full.
func (r *Ring[T]) Push(value T) bool {
	var item *box[T]
	for lost := backoff(0); ; lost.pause(forThroughput) {
		tail := r.tail.Load()
		pos := tail
		old := r.cells[pos&r.mask].Load()
		for old.reached(pos) {
			pos = old.pos + 1
			old = r.cells[pos&r.mask].Load()
		}
		if r.full(pos) {
			return false
		}
		if item == nil {
			item = &box[T]{value: value}
		}
		item.pos = pos
		if r.cells[pos&r.mask].CompareAndSwap(old, item) {
			r.advanceTail(tail, pos)
			return true
		}
	}
}

// Pop removes the oldest item, or returns false if the ring is empty. The ring
// keeps no reference to the value.
func (r *Ring[T]) Pop() (value T, ok bool) {
	for lost := backoff(0); ; lost.pause(forThroughput) {
		head := r.head.Load()
		// Load the cell first: once head has moved, a producer may refill it.
		item := r.cells[head&r.mask].Load()
		if !item.reached(head) {
			return value, false
		}
		if r.head.CompareAndSwap(head, head+1) {
			value, item.value = item.value, value
			return value, true
		}
	}
}

// reached reports whether the cell that holds b has been filled for pos.
func (b *box[T]) reached(pos uint64) bool { return b != nil && int64(b.pos-pos) >= 0 }
