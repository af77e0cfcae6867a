package pool

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
)

// This file replaces the pool's runtime.go, name for name.

func processor() int { return sched.Processor() }

func processors() int { return sched.Processors }

func spawn(f func()) { sched.Go(f) }

func yield() { sched.Step() }

type timer = *sched.Timer

func afterFunc(d time.Duration, f func()) timer { return sched.AfterFunc(d, f) }

type signal struct{ sent *bool }

func newSignal() signal { return signal{new(bool)} }

func (s signal) notify() {
	sched.Step()
	*s.sent = true
}

func (s signal) wait(done <-chan struct{}) bool {
	sched.Await(func() bool { return *s.sent || sched.Closed(done) })
	// With both ready, a select takes either.
	if !*s.sent || sched.Closed(done) && sched.Choose(2) == 1 {
		return false
	}
	*s.sent = false
	return true
}

type instant = time.Duration

const never instant = math.MaxInt64

type clock struct{ epoch time.Time }

func newClock() clock { return clock{sched.Now().Add(-time.Hour)} }

func (c *clock) now() instant { return sched.Since(c.epoch) }

func (c *clock) wall() time.Duration { return c.now() }

func (c *clock) instantOf(t time.Time) instant { return t.Sub(c.epoch) }
