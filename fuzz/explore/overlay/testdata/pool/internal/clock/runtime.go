package clock

import "github.com/tidemark-pool/tidemark/fuzz/explore/sched"

// This file replaces the package's runtime.go, name for name.

func Processor() int { return sched.Processor() }

func Processors() int { return sched.Processors }

type Signal struct{ sent *bool }

func NewSignal() Signal { return Signal{new(bool)} }

func (s Signal) Notify() {
	sched.Step()
	*s.sent = true
}

func (s Signal) Wait(done <-chan struct{}) bool {
	sched.Await(func() bool { return *s.sent || sched.Closed(done) })
	// With both ready, a select takes either.
	if !*s.sent || sched.Closed(done) && sched.Choose(2) == 1 {
		return false
	}
	*s.sent = false
	return true
}

func IsClosed(done <-chan struct{}) bool { return sched.Closed(done) }
