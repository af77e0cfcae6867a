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
//
// A connection that a sleeping caller waits for gets a worker to itself. A shared worker would wake
// all the callers on one processor, and leave the others idle: see the compute shape in bench/cycle.
type returning[S any] struct {
	run   func(*S)
	gate  *gate
	count atomic.Int32 // run takes its connection out of this

	mu       sync.Mutex // also guards each worker's own
	pending  []*S
	next     int        // the index of the oldest in pending
	starting *worker[S] // it has been called, and has yet to look at pending
	asleep   []*worker[S]
}

type worker[S any] struct {
	wake clock.Signal
	own  *S // set if it was called for one connection
}

// add has run called for s in the background.
func (r *returning[S]) add(s *S) {
	r.count.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.gate.has(queued) {
		r.callWorker().own = s
		return
	}
	r.pending = append(r.pending, s)
	r.keepOneStarting()
}

func (r *returning[S]) keepOneStarting() {
	if len(r.pending) > 0 && r.starting == nil {
		r.starting = r.callWorker()
	}
}

// callWorker wakes a worker or starts one. The worker looks for its task once r.mu is free.
func (r *returning[S]) callWorker() (w *worker[S]) {
	if last := len(r.asleep) - 1; last >= 0 {
		w, r.asleep = r.asleep[last], r.asleep[:last]
		w.wake.Notify()
		return w
	}
	started := &worker[S]{wake: clock.NewSignal()}
	go func() { r.work(started) }()
	return started
}

// work ends when w is woken without a task.
func (r *returning[S]) work(w *worker[S]) {
	for r.mu.Lock(); w.own != nil || r.starting == w; r.mu.Lock() {
		if s := w.own; s != nil {
			w.own = nil
			r.runUnlocked(s)
		} else {
			r.runPending()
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

func (r *returning[S]) runPending() {
	for r.starting = nil; len(r.pending) > 0; {
		s := r.pending[r.next]
		if r.next++; 2*r.next >= len(r.pending) {
			r.pending, r.next = append(r.pending[:0], r.pending[r.next:]...), 0
		}
		r.keepOneStarting()
		r.runUnlocked(s)
	}
}

func (r *returning[S]) runUnlocked(s *S) {
	r.mu.Unlock()
	r.run(s)
	r.mu.Lock()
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
