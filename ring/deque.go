package ring

import (
	"fmt"
	"sync/atomic"
)

// A Deque is a bounded lock-free ring with two ends, for numbers below 65,536. It
// is made by [NewDeque]. Items go in at one end and come out at either.
//
// Its memory follows the most items that it has held, not its capacity: a push that
// finds every cell in use doubles their number. Apart from that it allocates only
// 128 bytes when its version runs out, which takes 2³¹ pushes if it has never held
// more than 128 items, and 2¹³ at the largest size.
//
// Every call takes effect by one compare-and-swap on one word, the [state]. A push
// cannot write its cell in that same swap, and reserving the cell first would let a
// stopped goroutine hold up the others. So a push leaves its item in the state, and
// the next push moves it to its cell. An item that is popped before then never
// touches a cell. The idea is from Niloufar Shafiei, "Non-blocking Array-based
// Algorithms for Stacks and Queues" (ICDCN 2009).
type Deque struct {
	current  atomic.Pointer[epoch]
	capacity int
	_        [cacheLine - 16]byte // keeps other objects' writes off this line
}

// NewDeque returns an empty deque. It panics unless capacity is from 1 to 65,536.
func NewDeque(capacity int) *Deque {
	checkCapacity(capacity, maxDequeCapacity)
	d := &Deque{capacity: capacity}
	d.current.Store(newEpoch(make([]atomic.Uint64, 1), 0))
	return d
}

// Cap returns the most items that the deque holds.
func (d *Deque) Cap() int { return d.capacity }

// Len returns the number of items. It writes nothing.
func (d *Deque) Len() int {
	e := d.current.Load()
	return e.length(e.load()) // a sealed state is true until its epoch is replaced
}

// Push adds item as the newest, or returns false if the deque is full. It panics
// unless item is below 65,536.
func (d *Deque) Push(item uint32) bool {
	if item > itemMask {
		panic(fmt.Sprintf("ring: a Deque's items must be below %d, but one is %d", itemMask+1, item))
	}
	for lost := backoff(0); ; {
		e := d.current.Load()
		s := e.load()
		switch n := e.length(s); {
		case s&sealed != 0:
			d.replace(e, s)
		case n == d.capacity:
			return false
		case n == len(e.cells):
			e.swap(s, s|sealed)
		case (s&pending == 0 || e.flush(s)) && e.swap(s, e.pushed(s, item)):
			return true
		default:
			lost.pause(briefly)
		}
	}
}

// PopNewest removes the item pushed last, or returns false if the deque is empty.
func (d *Deque) PopNewest() (item uint32, ok bool) {
	for lost := backoff(0); ; {
		e := d.current.Load()
		s := e.load()
		switch n := e.length(s); {
		case s&sealed != 0:
			d.replace(e, s)
		case n == 0:
			return 0, false
		default:
			// Read the item first: after the swap a push may reuse its cell.
			if item = e.item(s, n-1); e.swap(s, s.withoutNewest()) {
				return item, true
			}
			lost.pause(briefly)
		}
	}
}

// PopOldest removes the item pushed first, or returns false if the deque is empty.
func (d *Deque) PopOldest() (item uint32, ok bool) {
	for lost := backoff(0); ; {
		e := d.current.Load()
		s := e.load()
		switch {
		case s&sealed != 0:
			d.replace(e, s)
		case e.length(s) == 0:
			return 0, false
		default:
			if item = e.item(s, 0); e.swap(s, e.withoutOldest(s)) {
				return item, true
			}
			lost.pause(briefly)
		}
	}
}

// replace installs the successor of e, whose final state is s. Every caller that
// finds e sealed builds one, so none waits for another, and the first swap wins.
func (d *Deque) replace(e *epoch, s state) {
	if n := e.length(s); n == len(e.cells) && n < d.capacity {
		d.current.CompareAndSwap(e, e.doubled(s))
	} else {
		d.current.CompareAndSwap(e, e.renewed(s))
	}
}
