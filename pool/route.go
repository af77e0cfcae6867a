package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/quota"
	"github.com/tidemark-pool/tidemark/wm"
)

// A route is the side of a pool that faces its group. It is a [quota.Route] for the overall
// limit, and has what the Group needs beyond a pool's exported methods. Neither of them reaches
// the pool's state or its lock in any other way.
type route[T any] struct {
	pool    *Pool[T]
	account *quota.Member
	front   Managed
	closing func() // may be nil

	// Pool.mu guards these. They tell closeIfUnused how long the route has been unused.
	calls  int64
	usedAt clock.Instant // on the group's clock
}

// newRoute starts a pool that has just been built as a route.
func newRoute[T any](p *Pool[T], front Front[T], q *quota.Quota, observers []*Observer, now clock.Instant) groupEntry[T] {
	r := &route[T]{pool: p, front: front.Managed, closing: front.Closing, usedAt: now}
	r.account = q.Join(r)
	p.share, p.dial, p.suspendedFor = r.account, front.Dial, front.Suspended
	for _, o := range observers {
		r.addObserver(o)
	}
	p.rebalance()
	return groupEntry[T]{p, r}
}

func (r *route[T]) Rebalance() { r.pool.rebalance() }

func (r *route[T]) AbandonStalled(groupTime time.Duration, mayExtend bool, abandoned func()) bool {
	p := r.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	found := p.dials.AbandonForGroup(p.dialSummary(p.clock.Now()), groupTime, mayExtend)
	if found {
		abandoned()
	}
	return found
}

func (r *route[T]) CloseUnused(n int, unusedFor time.Duration) (closed int, hadIdle bool) {
	p := r.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	hadIdle = p.slots.Active() < p.slots.Open()
	closed = p.closeOldest(n, closeSurplus, unusedAtLeast[T](unusedFor, p.clock.Now()))
	p.pinger.overdue.MakeRoom(n - closed)
	return closed, hadIdle
}

func (r *route[T]) TrimQueue() {
	if p := r.pool; p.cfg.MaxWaiters != 0 {
		p.mu.Lock()
		defer p.balanceAndUnlock()
		for p.rejectOverflow(p.dials.InFlight()) {
		}
	}
}

func (r *route[T]) addObserver(o *Observer) { r.pool.observers.add(o) }

func (r *route[T]) removeObserver(o *Observer) { r.pool.observers.remove(o) }

func (r *route[T]) isClosed() bool { return r.pool.gate.has(closed) }

func (r *route[T]) tellFront() {
	if r.closing != nil {
		r.closing()
	}
}

// beginClose is Close without the wait.
func (r *route[T]) beginClose() {
	r.pool.mu.Lock()
	defer r.pool.balanceAndUnlock()
	r.pool.beginClose()
}

// closeIfUnused is called periodically with the group's time, and reports whether it closed the
// pool. That takes two calls: one closes the connections, and a later one the pool. So
// the route's next pool never has connections beside those of this one.
func (r *route[T]) closeIfUnused(now clock.Instant, unusedFor time.Duration) bool {
	p := r.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.circuit.Sync()
	active, loans := p.slots.Census()
	calls := loans - p.counters.unlent.Load() + p.counters.refused.Load() + p.queue.Totals().Arrivals
	inUse := calls != r.calls || active > 0 || p.queue.Len() > 0
	// A new pool would forget an operator's limit, and an open breaker.
	if inUse || p.controller.pinned.Load() || p.circuit.State() == wm.CircuitOpen {
		r.calls, r.usedAt = calls, now
	}
	unused := now-r.usedAt >= unusedFor
	r.account.SetDormant(unused)
	switch {
	case !unused:
		return false
	case p.size() > 0:
		p.closeOldest(p.slots.Open(), closeUnused, nil)
		return false
	case p.cleanups > 0: // The group's Close could not wait for those of a route that it had forgotten.
		return false
	}
	p.beginClose()
	return true
}
