package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A waiter that is granted a connection runs when the releaser's processor is next free. If the
// releaser computes on and no other processor is idle, the connection lies unused all that time.
//
// So a releaser blocks until its waiter runs. The waiter wakes it in turn, which makes it next in
// line on the processor; runtime.Gosched would put it behind every other busy goroutine. Most
// releasers block soon anyway, and the pause is left out while timing shows that to be so.
// See TestReleasersPauseUnlessHandOffsAreQuick, and the compute shape in bench/cycle.
const (
	slowHandOff = 200 * time.Microsecond
	// One hand-off in this many is timed, and has no pause: while they are quick, and while they are not.
	timedIfQuick, timedIfSlow = 4, 32
)

// A HandOff lets a releaser pause until the waiter that has its connection runs. The zero value does not pause.
type HandOff struct {
	pauses bool
	woken  clock.Signal
}

// Await must be called without the pool's lock.
func (h HandOff) Await() {
	if h.pauses {
		h.woken.Wait(nil)
	}
}

// beginHandOff comes before a grant to w. A spinner is not asleep, so pausing would not make it run.
func (q *Queue[L]) beginHandOff(w *Waiter[L], now clock.Instant) HandOff {
	switch quick := q.quickHandOffs.Load(); {
	case q.totals.Grants%timedIfSlow == 0, quick && q.totals.Grants%timedIfQuick == 0:
		w.granted = now
	case !quick && w != q.spinner:
		w.handOff = HandOff{pauses: true, woken: clock.NewSignal()}
	}
	return w.handOff
}

// EndHandOff is for the goroutine of a waiter that has finished, before Result. It needs no lock.
func (q *Queue[L]) EndHandOff(w *Waiter[L], c *clock.Clock) {
	if w.handOff.pauses {
		w.handOff.woken.Notify()
	} else if w.granted != 0 {
		// A clock that has not moved is too coarse to tell.
		if delay := c.Now() - w.granted; delay > 0 {
			q.quickHandOffs.Store(delay <= slowHandOff)
		}
	}
	w.granted, w.handOff = 0, HandOff{}
}
