package sched

import (
	"context"
	"slices"
	"time"
)

// A steppedContext makes a step of asking whether it has ended.
type steppedContext struct {
	context.Context
	deadline time.Time // zero if it has none of its own
}

func (c *steppedContext) Err() error {
	Step()
	return context.Cause(c.Context)
}

func (c *steppedContext) Deadline() (time.Time, bool) {
	if inherited, ok := c.Context.Deadline(); c.deadline.IsZero() || ok && inherited.Before(c.deadline) {
		return inherited, ok
	}
	return c.deadline, true
}

// WithCancel stands in for context.WithCancel.
func WithCancel(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	return &steppedContext{Context: ctx}, func() {
		Step()
		cancel()
		live.wakeWatchers()
	}
}

// WithTimeout stands in for context.WithTimeout, on the scenario's clock.
func WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := AfterFunc(d, func() {
		cancel(context.DeadlineExceeded)
		live.wakeWatchers()
	})
	return &steppedContext{ctx, Now().Add(d)}, func() {
		timer.Stop()
		cancel(nil)
		live.wakeWatchers()
	}
}

type watcher struct {
	done <-chan struct{}
	f    func()
}

// AfterContext stands in for context.AfterFunc.
func AfterContext(ctx context.Context, f func()) (stop func() bool) {
	w := &watcher{ctx.Done(), f}
	live.watchers = append(live.watchers, w)
	live.wakeWatchers()
	return func() bool { return remove(&live.watchers, w) }
}

func (r *run) wakeWatchers() {
	r.watchers = slices.DeleteFunc(r.watchers, func(w *watcher) bool {
		ended := Closed(w.done)
		if ended {
			Go(w.f)
		}
		return ended
	})
}

// Closed reports, without taking a step, whether a context's Done channel is closed.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// N stands in for rand.N, since a replay must go the same way.
func N[T ~int | ~int64](n T) T { return n / 2 }
