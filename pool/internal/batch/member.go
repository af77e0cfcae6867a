package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// ErrTaken is what Acquire returns to a member that is in another's batch.
var ErrTaken = errors.New("pool: taken along in a batch")

// A Member is a caller whose work can share a connection. Once it has been
// finished it can be used for another call. One that has left cannot, since
// the runner still refers to it.
type Member struct {
	// Context is that of the wait for a connection.
	context.Context //nolint:containedctx // a member is passed to Acquire as its context
	// Work is the front end's record of the call, which the pool only carries.
	Work any
	// Waited is how long the member was in the queue before it was taken along.
	Waited time.Duration

	// The pool's lock guards these until the wait in the queue has ended.
	load   *Load
	batch  *Batch
	queued clock.Signal // what the member sleeps on inside Acquire, if it was taken along

	wake clock.Signal

	mu             sync.Mutex
	watched        context.Context //nolint:containedctx // the caller leaves when it ends
	finished, left bool
}

// NewMember returns a member that carries work.
func NewMember(work any) *Member { return &Member{Work: work, wake: clock.NewSignal()} }

// Reset readies m for an Acquire under ctx.
func (m *Member) Reset(ctx context.Context, load *Load) {
	m.Context, m.watched, m.load = ctx, ctx, load
	m.batch, m.queued, m.finished = nil, m.wake, false
}

// Room returns how many more members a leader may take along.
func (m *Member) Room() int {
	if m.batch == nil {
		return max(m.load.size()-1, 1)
	}
	return cap(m.batch.Members) - len(m.batch.Members)
}

// Take adds a waiting member to the batch that m leads. The pool must end its wait
// with ErrTaken, but need not wake it: Finish does that by wake, so that the member
// sleeps once for both the queue and its result.
func (m *Member) Take(other *Member, wake clock.Signal, waited time.Duration) {
	if m.batch == nil {
		newBatch(1 + m.Room()).add(m)
	}
	other.queued, other.Waited = wake, waited
	m.batch.add(other)
}

// Batch returns the batch of a leader that took others along, or else nil.
func (m *Member) Batch() *Batch { return m.batch }

// Hold keeps the caller from leaving until Unhold. It returns false, and holds
// nothing, if the caller has left.
func (m *Member) Hold() bool {
	m.mu.Lock()
	if m.left {
		m.mu.Unlock()
		return false
	}
	return true
}

// Unhold ends a Hold.
func (m *Member) Unhold() { m.mu.Unlock() }

// Watch makes the caller leave when ctx ends, and not when its own does. It needs a Hold.
func (m *Member) Watch(ctx context.Context) {
	changed := ctx.Done() != m.watched.Done()
	if m.watched = ctx; changed {
		notify(m.queued, m.wake)
	}
}

// Finish gives the work back to its caller, or returns false if that has left. The runner
// must not touch the member or its work afterwards.
func (m *Member) Finish() bool {
	if !m.Hold() {
		return false
	}
	b, queued, wake := m.batch, m.queued, m.wake
	m.finished = true
	m.Unhold()
	notify(queued, wake)
	if b != nil {
		b.settle()
	}
	return true
}

// notify wakes a member wherever it sleeps. Both signals tolerate a spare notification.
func notify(queued, wake clock.Signal) {
	queued.Notify()
	wake.Notify()
}

// Await returns nil once the member has been finished. If its context ends first, the
// member leaves, and Await returns the context's error.
func (m *Member) Await() error {
	for {
		m.mu.Lock()
		finished, ctx := m.finished, m.watched
		m.mu.Unlock()
		if finished {
			return nil
		}
		if !m.wake.Wait(ctx.Done()) && m.Leave() {
			return ctx.Err()
		}
	}
}

// Leave gives up on a member's work, and reports whether it did: it is too late for
// one that has been finished. From then on every Hold fails.
func (m *Member) Leave() bool {
	m.mu.Lock()
	leaves := !m.finished && !m.left
	m.left = m.left || leaves
	m.mu.Unlock()
	if leaves && m.batch != nil {
		m.batch.abandoned.Store(true) // after settle, the last to finish could miss it
		m.batch.settle()
	}
	return leaves
}
