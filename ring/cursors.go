package ring

import (
	"fmt"
	"math/bits"
	"sync/atomic"
)

const (
	maxCapacity = 1 << 30

	// tailLag is how far the tail may fall behind. Stepping over a filled cell
	// costs a small part of what moving the tail does.
	tailLag = 4

	cacheLine = 128 // processors fetch lines of 64 bytes in pairs
)

// cursors says which part of a ring holds items.
//
// Items take the positions 0, 1, 2 and so on, with no gaps. Position p lives in
// cell p&mask, and a cell says which position filled it last. No goroutine ever
// owns a cell: a push is the one swap that fills the first unfilled position, and
// a pop is the one swap that moves head past a filled one. Positions may wrap, so
// they are compared only by their difference.
type cursors struct {
	capacity int64
	mask     uint64 // the number of cells, a power of two, less one
	_        [cacheLine]byte
	head     atomic.Uint64 // the next position to pop
	_        [cacheLine]byte
	tail     atomic.Uint64 // all positions before it have been filled
	_        [cacheLine]byte
}

// init returns the number of cells that the capacity needs.
func (c *cursors) init(capacity int) int {
	checkCapacity(capacity, maxCapacity)
	cells := 1 << bits.Len(uint(capacity-1))
	c.capacity, c.mask = int64(capacity), uint64(cells-1)
	return cells
}

func checkCapacity(capacity, most int) {
	if capacity < 1 || capacity > most {
		panic(fmt.Sprintf("ring: capacity must be from 1 to %d, but is %d", most, capacity))
	}
}

// Cap returns the most items that the ring holds.
func (c *cursors) Cap() int { return int(c.capacity) }

// full reports whether there is no room at pos, given that all positions before
// it are filled. It must read head after that was learnt: an earlier head could
// make a ring look full that never was.
func (c *cursors) full(pos uint64) bool { return int64(pos-c.head.Load()) >= c.capacity }

// advanceTail moves the tail past pos, which has just been filled, if it has fallen tailLag behind.
func (c *cursors) advanceTail(tail, pos uint64) {
	if pos+1-tail >= tailLag {
		c.tail.CompareAndSwap(tail, pos+1) // a store could move it back
	}
}
