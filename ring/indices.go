package ring

import (
	"math/bits"
	"sync/atomic"
)

// Indices is a bounded lock-free queue of 32-bit numbers, made by [NewIndices].
// It allocates nothing after that, and is faster than a [Ring].
//
// Its cells count laps in 32 bits. A call could go wrong only if it were stopped
// between two instructions while others went round the ring a multiple of 2³² times.
type Indices struct {
	cells []atomic.Uint64 // how often the cell has been filled, then the latest item: 32 bits each
	shift uint
	cursors
}

// NewIndices returns an empty ring. It panics unless capacity is from 1 to 2³⁰.
func NewIndices(capacity int) *Indices {
	r := new(Indices)
	r.cells = make([]atomic.Uint64, r.init(capacity))
	r.shift = uint(bits.Len64(r.mask))
	return r
}

// Push adds index as the newest item, or returns false if the ring is full.
func (r *Indices) Push(index uint32) bool {
	for lost := backoff(0); ; lost.pause(forThroughput) {
		tail := r.tail.Load()
		pos := tail
		old := r.cells[pos&r.mask].Load()
		for r.reached(old, pos) {
			pos++
			old = r.cells[pos&r.mask].Load()
		}
		if r.full(pos) {
			return false
		}
		if r.cells[pos&r.mask].CompareAndSwap(old, (old>>32+1)<<32|uint64(index)) {
			r.advanceTail(tail, pos)
			return true
		}
	}
}

// Pop removes the oldest item, or returns false if the ring is empty.
func (r *Indices) Pop() (index uint32, ok bool) {
	for lost := backoff(0); ; lost.pause(forThroughput) {
		head := r.head.Load()
		// Load the cell first: once head has moved, a producer may refill it.
		cell := r.cells[head&r.mask].Load()
		if !r.reached(cell, head) {
			return 0, false
		}
		if r.head.CompareAndSwap(head, head+1) {
			return uint32(cell), true
		}
	}
}

// reached reports whether cell has been filled for pos. It has been filled once on
// each lap before pos, so it has if its count of fills differs from the number of those laps.
func (r *Indices) reached(cell, pos uint64) bool {
	return uint32(cell>>32) != uint32(pos>>(r.shift&63))
}
