package pool

import (
	"sync"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// returning holds the connections that are waiting for Config.AfterRelease or are inside it.
//
// A goroutine for each would spend most of its time growing its stack. So each worker goes on to
// the next connection, and sleeps when there is none, until the pool's next tick. One more worker
// is always on its way while any connection waits, in case a hook blocks.
type returning[S any] struct {
	run   func(S)
	gate  *gate
	count atomic.Int32 // run takes its connection out of this

	mu       sync.Mutex
	pending  []S
	next     int     // the index of the oldest in pending
	starting *worker // it has been started or woken, and has yet to look at pending
	asleep   []*worker
}

type worker struct{ wake clock.Signal }

// add has run called for s in the background.
func (r *returning[S]) add(s S) {
	r.count.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, s)
	r.keepOneStarting()
}

func (r *returning[S]) keepOneStarting() {
	switch last := len(r.asleep) - 1; {
	case len(r.pending) == 0 || r.starting != nil:
	case last >= 0:
		r.starting, r.asleep = r.asleep[last], r.asleep[:last]
		r.starting.wake.Notify()
	default:
		w := &worker{clock.NewSignal()}
		r.starting = w
		go func() { r.work(w) }()
	}
}

// work ends when w is woken without having been made the starting worker.
func (r *returning[S]) work(w *worker) {
	for r.mu.Lock(); r.starting == w; r.mu.Lock() {
		for r.starting = nil; len(r.pending) > 0; r.mu.Lock() {
			s := r.pending[r.next]
			if r.next++; 2*r.next >= len(r.pending) {
				r.pending, r.next = append(r.pending[:0], r.pending[r.next:]...), 0
			}
			r.keepOneStarting()
			r.mu.Unlock()
			r.run(s)
		}
		if r.gate.has(closed) {
			break
		}
		r.asleep = append(r.asleep, w)
		r.mu.Unlock()
		w.wake.Wait(nil)
	}
	r.mu.Unlock()
}

// dismiss ends the workers that are asleep. Once the gate is closed, no more fall asleep.
func (r *returning[S]) dismiss() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.asleep {
		w.wake.Notify()
	}
	r.asleep = nil
}
