package ring

import "sync/atomic"

// A Ring is a bounded lock-free queue, made by [New].
//
// Push puts each value in a new box, because a single swap can publish no more than a
// word. A ring that copied the value into place would have to reserve the place
// first, and a producer stopped there would make it look full or empty. Boxes are
// allocated a few dozen at a time, so large values are better passed by pointer.
type Ring[T any] struct {
	cells []atomic.Pointer[box[T]]
	cursors
	block atomic.Pointer[block[T]]
}

// A box is never reused. Its value belongs to the producer until the box is in a
// cell, and then to the consumer that moves head past pos.
type box[T any] struct {
	pos   uint64
	value T
}

// A block is boxes that were allocated together. With values of one word it takes just under 512 bytes.
type block[T any] struct {
	lastTaken atomic.Int64
	boxes     [31]box[T]
}

// newBox returns a box that nobody else has. Producers that find the block used up each make
// one, so that none waits for another.
func (r *Ring[T]) newBox() *box[T] {
	if b := r.block.Load(); b != nil {
		if i := b.lastTaken.Add(1); i < int64(len(b.boxes)) {
			return &b.boxes[i]
		}
	}
	b := new(block[T])
	r.block.Store(b)
	return &b.boxes[0]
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
			if item != nil {
				*item = box[T]{} // Its block lives on, and must not keep the value alive.
			}
			return false
		}
		if item == nil {
			item = r.newBox()
			item.value = value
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
