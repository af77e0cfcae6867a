package pool

import (
	"context"
	"runtime"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// This file lets several callers share one loan. Package batch describes the hand-over.

// AcquireOrJoin is [Pool.Acquire] for a caller whose work another can take along. If that happens,
// joined is true and there is no lease. It is for Tidemark's own front ends.
//
// A member that a batch has sent back goes to the head of the queue, and its
// AcquireTimeout starts again: the time in the batch was no wait for a connection.
func (d DriverControls[T]) AcquireOrJoin(ctx context.Context, m *batch.Member) (l Lease[T], joined bool, err error) {
	c := call{ctx: ctx, member: m, receipt: m.Receipt()}
	if c.receipt.IsDue() {
		c.arrived = m.Arrived
		defer c.receipt.Confirm()
	}
	m.Reset(ctx)
	l, err = d.pool.acquireSlow(c, Lease[T]{})
	return l, l.slot == nil && err == nil, err
}

// TakeAlong shares the lease of a member with the waiters who are next in line, for as long as
// they fit. It returns their batch, or nil if it took none. fits runs under the pool's lock. It is
// for Tidemark's own front ends.
func (d DriverControls[T]) TakeAlong(ctx context.Context, l Lease[T], leader *batch.Member, fits func(*batch.Member) bool) *batch.Batch {
	p := d.pool
	// Callers that a batch has just woken are about to come back. Each would take a connection to itself,
	// at several times the cost of sharing one. See bench/pipelining's reads on loopback.
	if !p.gate.has(queued|spinning) && leader.Peers() > int(p.gauges.limit.Load()) {
		runtime.Gosched()
	}
	if !p.gate.has(queued | spinning) {
		return nil
	}
	priority := waitq.PriorityOf(ctx)
	p.mu.Lock()
	defer p.balanceAndUnlock()
	// A half-open breaker counts its probes, so it lets nobody share. Nor is a connection shared that
	// is marked for closing: the others may have come after the Reset that marked it.
	if p.gate.has(tripped) || isMarkedForClose(l.slot) || !fits(leader) {
		return nil
	}
	now := p.clock.Now()
	leader.Arrived = now
	taken := p.queue.TakeAlong(leader, priority, fits, now)
	p.counters.unlent.Add(-int64(taken))
	return leader.Batch()
}
