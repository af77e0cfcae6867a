package pool

import (
	"context"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// The conditions are the reasons for Acquire or Release to leave the hot path.
type conditions uint32

const (
	closed        conditions = 1 << iota
	tripped                  // the breaker is open or half-open
	failureStreak            // the breaker has counted a failure, and must hear of the next success
	queued                   // callers wait, and every release must serve them
	spinning                 // callers wait, but one is awake and will look for itself
	lowQueues                // a Low caller must join the queue, even with a connection idle
	surplus                  // the pool has more connections than it may keep
	capped                   // the pool keeps more connections than it may lend
	observed                 // an observer sees every loan
	tracing                  // every acquire records its caller's stack
	sampling                 // the next few loans are to be timed
	acquireHooks             // Prepare or ShouldPing is set
	releaseHooks             // AfterRelease or ShouldPing is set

	slowAcquire   = closed | tripped | capped | sampling // these come before the search for a connection
	slowLoan      = observed | acquireHooks              // and these after it
	lockedRelease = closed | tripped | failureStreak | queued | surplus
	slowRelease   = lockedRelease | observed | releaseHooks
)

// While a waiter is spinning, one release in this many still looks at the queue, in
// case the spinner is not getting a processor.
const spinnerCheckEvery = 64

// A gate holds a pool's conditions. They share one word that is seldom written, so
// together they cost the hot path one load from the core's own cache.
type gate struct{ bits atomic.Uint32 }

// has reports whether any of the conditions holds.
func (g *gate) has(c conditions) bool { return conditions(g.bits.Load())&c != 0 }

// stopsRelease reports whether the release of a loan must stop for any of the conditions, or for the spinner.
func (g *gate) stopsRelease(loan idle.Word, c conditions) bool {
	now := conditions(g.bits.Load())
	return now&(c|spinning) != 0 && (now&c != 0 || loan.Generation()%spinnerCheckEvery == 0)
}

// replace changes the conditions in mask to those in to, and reports whether that changed anything.
func (g *gate) replace(mask, to conditions) bool {
	for {
		from := conditions(g.bits.Load())
		if from&mask == to {
			return false
		}
		if g.bits.CompareAndSwap(uint32(from), uint32(from&^mask|to)) {
			return true
		}
	}
}

// set switches one condition, and reports whether that changed it.
func (g *gate) set(c conditions, on bool) bool {
	if on {
		return g.replace(c, c)
	}
	return g.replace(c, 0)
}

// flagQueue makes the gate say whether callers wait, and whether one of them is awake. While one
// is, running callers may go ahead of the queue, but Low ones only ahead of their own kind.
func (g *gate) flagQueue(waiters, lowWaiters int, hasSpinner bool) {
	var flags conditions
	switch {
	case hasSpinner && waiters == lowWaiters:
		flags = spinning
	case hasSpinner:
		flags = spinning | lowQueues
	case waiters > 0:
		flags = queued | lowQueues
	}
	g.replace(queued|spinning|lowQueues, flags)
}

// checkOpen begins a method of the watermark contract that takes no lock.
func (g *gate) checkOpen(ctx context.Context) error {
	if err := ctx.Err(); err != nil || !g.has(closed) {
		return err
	}
	return ErrClosed
}
