package ring

import (
	"math/bits"
	"sync/atomic"
)

// A state is all that a call of a [Deque] changes. With 2ᵏ cells its fields are,
// from the lowest bit:
//
//	item     16     the newest item, if pending is set
//	pending  1      the newest item is here, and its cell may hold anything
//	length   k+1    the number of items
//	oldest   k      the cell of the oldest item; the others follow it round the ring
//	version  45-2k  the number of pushes in this epoch
//	sealed   1      the state is final
//
// A push raises the version and a pop lowers the length, so no state comes twice,
// and a swap from a state that has passed always fails.
type state uint64

const (
	itemBits    = 16
	itemMask    = 1<<itemBits - 1
	lengthShift = itemBits + 1

	pending state = 1 << itemBits
	oneItem state = 1 << lengthShift
	sealed  state = 1 << 63

	maxDequeCapacity = 1 << 16
)

// An epoch is a [Deque]'s state and cells, for as long as both suffice. It is sealed
// when the cells are too few, or when the version overflows into the sealed bit, and
// then a new epoch takes over. So the version never wraps: a goroutine may stop for
// any time, and the garbage collector keeps its sealed epoch for it to fail on.
type epoch struct {
	state       atomic.Uint64
	cells       []atomic.Uint64 // a count of writes in 48 bits, then an item; a power of two of them
	oneVersion  state
	oldestShift uint8
	_           [cacheLine - 48]byte // keeps other objects off the state's line
}

func newEpoch(cells []atomic.Uint64, s state) *epoch {
	k := uint8(bits.TrailingZeros(uint(len(cells))))
	e := &epoch{cells: cells, oldestShift: lengthShift + k + 1}
	e.oneVersion = 1 << (e.oldestShift + k)
	e.state.Store(uint64(s))
	return e
}

func (e *epoch) load() state { return state(e.state.Load()) }

func (e *epoch) swap(from, to state) bool { return e.state.CompareAndSwap(uint64(from), uint64(to)) }

func (e *epoch) length(s state) int { return int(s>>lengthShift) & (2*len(e.cells) - 1) }

// cellIndex returns the place of the item that has i older ones.
func (e *epoch) cellIndex(s state, i int) int {
	return (int(s>>(e.oldestShift&63)) + i) & (len(e.cells) - 1)
}

// item returns the item that has i older ones. The result is right if s is still
// the state afterwards.
func (e *epoch) item(s state, i int) uint32 {
	if s&pending != 0 && i == e.length(s)-1 {
		return uint32(s & itemMask)
	}
	return uint32(e.cells[e.cellIndex(s, i)].Load() & itemMask)
}

// flush copies the pending item of s to its cell, and returns false if it lost a race.
//
// A goroutine that stops before its swap must not overwrite a later item. So it
// checks the state after it has read the cell, and every flush counts a write, even
// of the item that the cell holds already: a later flush then fails the stopped swap.
func (e *epoch) flush(s state) bool {
	cell := &e.cells[e.cellIndex(s, e.length(s)-1)]
	old := cell.Load()
	// The sum carries into the count of writes above the item, and puts the new item below it.
	return e.load() == s && cell.CompareAndSwap(old, (old|itemMask)+1+uint64(s&itemMask))
}

func (e *epoch) pushed(s state, item uint32) state {
	return (s&^itemMask | pending | state(item)) + oneItem + e.oneVersion
}

func (s state) withoutNewest() state { return s&^pending - oneItem }

func (e *epoch) withoutOldest(s state) state {
	if e.length(s) == 1 {
		return s.withoutNewest() // it may be pending
	}
	field := state(len(e.cells)-1) << e.oldestShift
	return (s&^field | state(e.cellIndex(s, 1))<<e.oldestShift) - oneItem
}

// renewed returns an epoch with the same cells and items, at version zero. A flush
// that is left over from e cannot spoil them, for the reason given at flush.
func (e *epoch) renewed(s state) *epoch { return newEpoch(e.cells, s&(e.oneVersion-1)) }

// doubled returns an epoch with the same items in twice as many cells.
func (e *epoch) doubled(s state) *epoch {
	cells := make([]atomic.Uint64, 2*len(e.cells))
	n := e.length(s)
	for i := range n {
		cells[i].Store(uint64(e.item(s, i)))
	}
	return newEpoch(cells, state(n)*oneItem)
}
