package waitq

import (
	"runtime"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A release normally hands its connection straight to the next waiter, which costs
// two trips through the scheduler. That is nothing beside a query, but when
// connections come back every few microseconds it makes every goroutine sleep in turn.
//
// So while releases are that rapid, they leave their connections idle, and running
// goroutines may take them ahead of the queue, as with sync.Mutex. One waiter, the
// spinner, stays awake meanwhile and serves the queue from what they leave, so that
// releases need not wake anyone. See TestOnlyRapidReleasesMayBypassTheQueue.
const (
	// Once a waiter has waited this long, releases hand over again.
	maxBypass = time.Millisecond
	// Releases are rapid after this many in a row, each within rapidGap of the last.
	rapidStreak = 8
	rapidGap    = 10 * time.Microsecond
	// The spinner yields its processor this often before it goes back to sleep.
	spinYields = 16
)

type rapidReleases struct {
	last   clock.Instant
	streak int
}

// NoteRelease records a release, and reports whether it may bypass the queue. If it
// does, the caller must make the connection idle and then call StartSpinner.
func (q *Queue[L]) NoteRelease(now clock.Instant) (mayBypass bool) {
	if q.Len() == 0 {
		return false
	}
	r := &q.releases
	// While there is a spinner most releases are not noted, so a gap means nothing.
	if q.spinner == nil && now-r.last >= rapidGap {
		r.streak = 0
	}
	r.last, r.streak = now, min(r.streak+1, rapidStreak)
	q.NoteReturn(now)
	return q.MayBypass(now)
}

// MayBypass reports whether callers wait, and running goroutines may still go ahead of them.
func (q *Queue[L]) MayBypass(now clock.Instant) bool {
	return q.Len() > 0 && q.releases.streak == rapidStreak && now-q.Oldest().Arrived < maxBypass
}

// HasSpinner reports whether a waiter is awake and will look for idle connections itself.
func (q *Queue[L]) HasSpinner() bool { return q.spinner != nil }

// StartSpinner wakes the oldest waiter to be the spinner, unless there is one.
func (q *Queue[L]) StartSpinner() {
	if q.spinner == nil {
		q.spinner = q.Oldest()
		q.spinner.spinning.Store(true)
		q.spinner.wake.Notify()
	}
}

// Spin yields the processor until found returns true, the waiter's wait ends, or it has
// tried for long enough. The caller must then lock, call EndSpin and serve the queue.
func (w *Waiter[L]) Spin(found func() bool) {
	for i := 0; i < spinYields && w.spinning.Load() && !found(); i++ {
		runtime.Gosched()
	}
}

// EndSpin follows Spin.
func (q *Queue[L]) EndSpin(w *Waiter[L], now clock.Instant) {
	q.stopSpinner(w)
	q.releases.last = now // the releases during the spin were not noted
}

func (q *Queue[L]) stopSpinner(w *Waiter[L]) {
	if q.spinner == w {
		q.spinner = nil
		w.spinning.Store(false)
	}
}
