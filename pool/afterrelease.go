package pool

import (
	"sync"
	"sync/atomic"
)

// returning holds the connections that are waiting for Config.AfterRelease or are inside it.
//
// A goroutine for each would spend most of its time growing its stack. So each goroutine goes on
// to the next connection, and one more is always on its way while any wait, in case a hook blocks.
type returning[S any] struct {
	run   func(S)
	count atomic.Int32 // run takes its connection out of this

	mu       sync.Mutex
	pending  []S
	next     int  // the index of the oldest in pending
	starting bool // a goroutine has been started, and has yet to look at pending
}

// add has run called for s in the background.
func (r *returning[S]) add(s S) {
	r.count.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, s)
	r.keepOneStarting()
}

func (r *returning[S]) keepOneStarting() {
	if len(r.pending) > 0 && !r.starting {
		r.starting = true
		go r.work()
	}
}

func (r *returning[S]) work() {
	r.mu.Lock()
	for r.starting = false; len(r.pending) > 0; r.mu.Lock() {
		s := r.pending[r.next]
		if r.next++; 2*r.next >= len(r.pending) {
			r.pending, r.next = append(r.pending[:0], r.pending[r.next:]...), 0
		}
		r.keepOneStarting()
		r.mu.Unlock()
		r.run(s)
	}
	r.mu.Unlock()
}
