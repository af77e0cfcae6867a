package clock

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

// The schedule explorer in fuzz/ cannot rewrite channels or links to the
// runtime, so the pool keeps them in this file, which the explorer replaces whole.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Processor returns the number of the processor that the caller ran on a moment
// ago. The goroutine may have moved since.
func Processor() int {
	id := procPin()
	procUnpin()
	return id
}

// Processors returns how many processors the program can expect to run on.
func Processors() int { return max(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// A Signal wakes one goroutine. A notification that comes before the wait is kept.
type Signal chan struct{}

// NewSignal returns a signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns true when notified, and false if done is closed first.
func (s Signal) Wait(done <-chan struct{}) bool {
	if done == nil {
		<-s // quicker than a select
		return true
	}
	select {
	case <-s:
		return true
	case <-done:
		return false
	}
}

// IsClosed reports whether a context's Done channel is closed.
func IsClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
