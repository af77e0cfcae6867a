package ring

import (
	"math"
	"sync/atomic"
)

// StartAt makes a new deque look well used: it has so many cells, whose counts of
// writes are about to wrap, and its next item goes in the last of them.
func (d *Deque) StartAt(cells int) {
	e := newEpoch(make([]atomic.Uint64, cells), 0)
	for i := range e.cells {
		e.cells[i].Store(math.MaxUint64)
	}
	e.state.Store(uint64(cells-1) << e.oldestShift)
	d.current.Store(e)
}

// SealAfter leaves the deque's version enough for so many more pushes.
func (d *Deque) SealAfter(pushes int) {
	e := d.current.Load()
	e.state.Store(uint64(e.load()&(e.oneVersion-1) | (sealed - state(pushes)*e.oneVersion)))
}
