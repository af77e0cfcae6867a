package sched

import (
	"math"
	"slices"
	"time"
)

var epoch = time.Unix(1<<30, 0)

// Now reads a clock that stands still until the scenario moves it.
func Now() time.Time { return epoch.Add(live.now) }

// Since is time.Since on that clock.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is time.Until on that clock.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// Advance moves the clock, and starts a thread for each timer that falls due.
func Advance(d time.Duration) {
	Step()
	live.advance(d)
}

// Pause is Advance at a moment when no mutex is held. A thread that stalls between
// reading the clock and setting a timer makes the timer as late, through no fault of the code.
func Pause(d time.Duration) {
	Await(func() bool {
		return !slices.ContainsFunc(live.threads, func(t *Thread) bool { return t.locked > 0 })
	})
	live.advance(d)
}

func (r *run) advance(d time.Duration) {
	r.now += d
	r.fireDue(math.MaxInt64)
}

// FireNext moves the clock to the next timer that was set for at most longest,
// and starts it. Slower timers stay put, even if overdue. It reports whether there was one.
func FireNext(longest time.Duration) bool {
	next := time.Duration(math.MaxInt64)
	for _, t := range live.timers {
		if t.delay <= longest {
			next = min(next, t.at)
		}
	}
	if next == math.MaxInt64 {
		return false
	}
	live.now = max(live.now, next)
	live.fireDue(longest)
	return true
}

func (r *run) fireDue(longest time.Duration) {
	r.timers = slices.DeleteFunc(r.timers, func(t *Timer) bool {
		due := t.at <= r.now && t.delay <= longest
		if due {
			Go(t.f)
		}
		return due
	})
}

// Timers returns how many are set.
func Timers() int { return len(live.timers) }

// A Timer stands in for the result of time.AfterFunc.
type Timer struct {
	f         func()
	at, delay time.Duration
}

// AfterFunc runs f as a thread once the clock has moved by d.
func AfterFunc(d time.Duration, f func()) *Timer {
	t := &Timer{f: f}
	t.Reset(d)
	return t
}

// Stop reports whether it kept the timer from firing.
func (t *Timer) Stop() bool { return remove(&live.timers, t) }

func remove[T comparable](list *[]T, item T) bool {
	i := slices.Index(*list, item)
	if i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	return i >= 0
}

// Reset sets the timer anew, and reports whether it was set before.
func (t *Timer) Reset(d time.Duration) bool {
	wasSet := t.Stop()
	if d <= 0 {
		Go(t.f)
	} else {
		t.at, t.delay = live.now+min(d, math.MaxInt64-live.now), d
		live.timers = append(live.timers, t)
	}
	return wasSet
}
