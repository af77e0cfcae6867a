package pool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// An Observer is told how long things took, for histograms. Its functions run
// on the goroutine that did the thing, and must be quick. Any may be nil.
type Observer struct {
	// Acquired gets the time that a caller waited, for a connection or its ping; mostly zero.
	Acquired func(waited time.Duration)
	// AcquiredWith is Acquired with the caller's priority.
	AcquiredWith func(priority Priority, waited time.Duration)
	// Shed gets the priority and the wait of each call that [Totals] counts as shed.
	Shed func(priority Priority, waited time.Duration)
	// Released gets the time from an acquire to the end of its lease.
	Released func(held time.Duration)
	// Dialed gets the time that a successful dial took.
	Dialed func(took time.Duration)
}

// Observe reports timings to o until stop is called. A pool without observers
// takes none.
func (p *Pool[T]) Observe(o Observer) (stop func()) {
	p.observers.add(&o)
	return func() { p.observers.remove(&o) }
}

// observers is the list of a pool's observers. A change replaces the whole list, so
// that Acquire and Release can read it without a lock.
type observers struct {
	list atomic.Pointer[[]*Observer]

	mu   sync.Mutex // orders the changes
	gate *gate
}

func (o *observers) init(g *gate) {
	o.gate = g
	o.store(nil)
}

func (o *observers) add(observer *Observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store(append(slices.Clone(*o.list.Load()), observer))
}

func (o *observers) remove(observer *Observer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store(without(*o.list.Load(), observer))
}

func without[E comparable](list []E, unwanted E) []E {
	return slices.DeleteFunc(slices.Clone(list), func(other E) bool { return other == unwanted })
}

func (o *observers) store(list []*Observer) {
	o.list.Store(&list)
	o.gate.set(observed, len(list) > 0)
}

func (o *observers) any() bool { return len(*o.list.Load()) > 0 }

func (o *observers) acquired(priority waitq.Priority, waited time.Duration) {
	for _, observer := range *o.list.Load() {
		if observer.Acquired != nil {
			observer.Acquired(waited)
		}
		if observer.AcquiredWith != nil {
			observer.AcquiredWith(Priority(priority), waited)
		}
	}
}

func (o *observers) shed(priority waitq.Priority, waited time.Duration) {
	for _, observer := range *o.list.Load() {
		if observer.Shed != nil {
			observer.Shed(Priority(priority), waited)
		}
	}
}

func (o *observers) released(held time.Duration) {
	for _, observer := range *o.list.Load() {
		if observer.Released != nil {
			observer.Released(held)
		}
	}
}

func (o *observers) dialed(took time.Duration) {
	for _, observer := range *o.list.Load() {
		if observer.Dialed != nil {
			observer.Dialed(took)
		}
	}
}
