package pool

import (
	"math"
	"runtime"
	"time"
	_ "unsafe" // for go:linkname
)

// This file holds all that the pool asks of the scheduler and the clock, apart
// from atomics and mutexes. The schedule explorer in fuzz/ replaces it whole.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// processor names the processor that the caller ran on a moment ago. It only
// picks a hint, so being out of date is harmless.
func processor() int {
	id := procPin()
	procUnpin()
	return id
}

func processors() int { return max(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

func spawn(f func()) { go f() }

func yield() { runtime.Gosched() }

type timer = *time.Timer

func afterFunc(d time.Duration, f func()) timer { return time.AfterFunc(d, f) }

// A signal wakes one goroutine. A notification sent early is kept.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns true when notified, and false when done is closed first.
func (s signal) wait(done <-chan struct{}) bool {
	if done == nil {
		<-s
		return true
	}
	select {
	case <-s:
		return true
	case <-done:
		return false
	}
}

// An instant is a reading of a pool's monotonic clock. Zero is long ago.
type instant = time.Duration

const never instant = math.MaxInt64

type clock struct{ epoch time.Time }

func newClock() clock { return clock{time.Now().Add(-time.Hour)} }

// now costs one clock read; time.Now costs two.
func (c *clock) now() instant { return time.Since(c.epoch) }

// wall is like now, but also runs while the machine sleeps.
func (c *clock) wall() time.Duration { return time.Since(c.epoch.Round(0)) }

func (c *clock) instantOf(t time.Time) instant { return t.Sub(c.epoch) }
