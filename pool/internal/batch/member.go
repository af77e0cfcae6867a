package batch

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A Member is a caller whose work can share a connection. Once it has been
// finished it can be used for another call. One that has left cannot, since
// the runner still refers to it.
type Member struct {
	// Work is the front end's record of the call, which the pool only carries.
	Work any
	// Arrived is the member's place in line, should it be sent back. Waited is how long
	// it was in the queue before it was taken along.
	Arrived clock.Instant
	Waited  time.Duration

	load *Load
	wake clock.Signal

	// The pool's lock guards these until the wait in the queue has ended.
	batch  *Batch
	queued clock.Signal // what the member sleeps on inside the pool, if it was taken along

	mu             sync.Mutex
	watched        context.Context //nolint:containedctx // the caller leaves when it ends
	detainedUntil  time.Time
	receipt        Receipt
	finished, left bool
}

// NewMember returns a member that carries work, as a part of load.
func NewMember(work any, load *Load) *Member {
	return &Member{Work: work, load: load, wake: clock.NewSignal()}
}

// Reset readies m for a wait under ctx.
func (m *Member) Reset(ctx context.Context) {
	m.watched, m.detainedUntil, m.receipt = ctx, time.Time{}, Receipt{}
	m.batch, m.queued, m.finished = nil, m.wake, false
}

// Peers returns how many calls like m's are under way, its own included.
func (m *Member) Peers() int { return int(m.load.Members.Load()) }

// Room returns how many more members a leader may take along.
func (m *Member) Room() int {
	if m.batch == nil {
		return m.load.size() - 1
	}
	return cap(m.batch.Members) - len(m.batch.Members)
}

// Take adds a waiting member to the batch that m leads. The pool must end its wait,
// but need not wake it: Finish does that by wake, so that the member sleeps once for
// both the queue and its result.
func (m *Member) Take(other *Member, wake clock.Signal, arrived, now clock.Instant) {
	if m.batch == nil {
		newBatch(1 + m.Room()).add(m)
	}
	other.queued, other.Arrived, other.Waited = wake, arrived, now-arrived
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
	m.watched = ctx
	if changed {
		notify(m.queued, m.wake)
	}
}

// Detain keeps the caller until it is finished or the given time has come, even if its context
// ends. Otherwise its work could start after it has returned, and overwrite what it does next.
// It needs a Hold.
func (m *Member) Detain(until time.Time) { m.detainedUntil = until }

// Finish gives the work back to its caller, or returns false if that has left. The runner
// must not touch the member or its work afterwards.
func (m *Member) Finish() bool { return m.finish(Receipt{}) }

// SendBack is Finish for work that must wait for another connection. It returns once the member is
// at the head of the queue. So members that are sent back last to first keep their order, and
// the connection that their runner then releases goes to the first of them.
func (m *Member) SendBack() {
	placed := clock.NewSignal()
	if m.finish(Receipt{&placed}) {
		placed.Wait(nil)
	}
}

func (m *Member) finish(receipt Receipt) bool {
	if !m.Hold() {
		return false
	}
	b, queued, wake := m.batch, m.queued, m.wake
	m.finished, m.receipt = true, receipt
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

// A Receipt is what the runner waits for in SendBack. Its zero value is not due to anyone.
type Receipt struct{ placed *clock.Signal }

// Receipt returns what a finished member owes its runner.
func (m *Member) Receipt() Receipt { return m.receipt }

// IsDue reports whether the member was sent back.
func (r Receipt) IsDue() bool { return r.placed != nil }

// Confirm says that the member is in the queue, or needs no place there. It can be repeated.
func (r Receipt) Confirm() {
	if r.IsDue() {
		r.placed.Notify()
	}
}

// Await returns nil once the member has been finished. If its context ends first, the
// member leaves as soon as it is not detained, and Await returns the context's error.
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

// Leave gives up on a member's work once it is not detained, and reports whether it did: it is
// too late for one that has been finished. From then on every Hold fails.
func (m *Member) Leave() bool {
	m.mu.Lock()
	for !m.finished && time.Now().Before(m.detainedUntil) {
		timer := time.AfterFunc(time.Until(m.detainedUntil), m.wake.Notify)
		m.mu.Unlock()
		m.wake.Wait(nil)
		timer.Stop()
		m.mu.Lock()
	}
	leaves := !m.finished && !m.left
	m.left = m.left || leaves
	m.mu.Unlock()
	if leaves && m.batch != nil {
		m.batch.abandoned.Store(true) // It comes first, or the last member to finish could settle without seeing it.
		m.batch.settle()
	}
	return leaves
}
