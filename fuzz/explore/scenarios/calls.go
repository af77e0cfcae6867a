//go:build explore

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file has the calls that threads make, each with what must hold of its result.

// A loan is a lease that a caller has.
type loan struct {
	pool.Lease[*conn]
	rig   *rig
	ended bool
}

// take returns nil if the call was turned away, for a reason that the scenario gave.
func (r *rig) take(ctx context.Context) *loan {
	sched.Begin()
	closed, heldOpen, moves, resetAfter := r.closed, r.heldOpen, r.moves, r.resetAfter
	r.waiting++
	lease, err := r.acquire(ctx)
	r.waiting--
	if err != nil {
		sched.Notef("Acquire fails: %v", err)
		require(r.explains(ctx, err), "Acquire failed for no reason: %v", err)
		return nil
	}
	require(!closed, "Acquire succeeded after Close")
	require(!heldOpen || moves != r.moves, "Acquire succeeded behind an open breaker")
	require(lease.Value().number > resetAfter, "connection %d is lent after a Reset", lease.Value().number)
	return r.lent(lease)
}

func (r *rig) lent(lease pool.Lease[*conn]) *loan {
	sched.Notef("connection %d is lent", lease.Value().number)
	lease.Value().claim()
	l := &loan{Lease: lease, rig: r}
	r.loans = append(r.loans, l)
	r.peak = max(r.peak, len(r.loans))
	return l
}

func (r *rig) explains(ctx context.Context, err error) bool {
	switch {
	case errors.Is(err, pool.ErrClosed):
		return r.closing
	case errors.Is(err, pool.ErrCircuitOpen):
		return r.tripped
	case errors.Is(err, pool.ErrQueueFull):
		return r.cfg.MaxWaiters != 0
	case errors.Is(err, pool.ErrTimeout):
		return r.cfg.AcquireTimeout != 0 || sched.Closed(ctx.Done())
	case errors.Is(err, context.Canceled):
		return sched.Closed(ctx.Done())
	}
	return errors.Is(err, errRefused) && r.refused
}

// end is any of the calls that end a lease. It may be the second, which must do nothing.
func (l *loan) end(how func(pool.Lease[*conn])) {
	if l == nil {
		return
	}
	sched.Begin()
	if !l.ended {
		l.ended = true
		l.Value().unclaim()
		l.rig.loans = slices.DeleteFunc(l.rig.loans, func(other *loan) bool { return other == l })
	}
	how(l.Lease)
}

func (l *loan) release() { l.end(pool.Lease[*conn].Release) }

func (l *loan) destroy() { l.end(pool.Lease[*conn].Destroy) }

func (l *loan) fail() { l.end(func(lease pool.Lease[*conn]) { lease.Fail(errRefused) }) }

func (l *loan) detach() {
	l.end(func(lease pool.Lease[*conn]) {
		lease.Value().forget()
		lease.Detach()
	})
}

func (r *rig) keep() { r.take(context.Background()) }

func (r *rig) cycle() { r.take(context.Background()).release() }

// cancellable returns an acquire that keeps its connection, and what cancels it.
func (r *rig) cancellable() (keep, cancel func()) {
	ctx, cancel := sched.WithCancel(context.Background())
	return func() { r.take(ctx) }, cancel
}

func (r *rig) takeIdle() {
	for _, lease := range r.pool.AcquireIdle(context.Background()) {
		r.lent(lease)
	}
}

func (r *rig) reset() {
	sched.Begin()
	dials := r.dials
	r.pool.Reset()
	r.resetAfter = max(r.resetAfter, dials)
}

func (r *rig) close() { r.closeBy(r.pool.Close) }

func (r *rig) closeBy(closePool func()) {
	r.closing = true
	closePool()
	r.closed = true
	require(r.size() == 0, "Close returned with %d connections open or opening", r.size())
}

// steered checks the error of a method of the watermark contract, and says whether it worked.
func (r *rig) steered(err error) bool {
	require(err == nil || r.closing && errors.Is(err, wm.ErrPoolClosed), "%v", err)
	return err == nil
}

func (r *rig) resize(limit int) func() {
	return func() {
		r.ceiling = max(r.ceiling, limit)
		// No step comes between the pool's unlock and this, so the last to set it wins here too.
		if _, err := r.pool.ResizePool(context.Background(), limit); r.steered(err) {
			sched.Notef("the limit is %d", limit)
			r.limit = limit
		}
	}
}

func (r *rig) drain() {
	r.drained = true
	_, err := r.pool.DrainIdleConnections(context.Background(), 0)
	r.steered(err)
}

func (r *rig) resetPeak() {
	r.pool.ResetPeak()
	r.peak = len(r.loans)
}

func (r *rig) stats() { r.pool.Stats() }

func (r *rig) watermark() {
	_, err := r.pool.CurrentWatermark(context.Background())
	r.steered(err)
}

func (r *rig) sample() wm.Window {
	window, err := r.pool.Sample()
	r.steered(err)
	return window
}

// setBreaker may name an illegal move.
func (r *rig) setBreaker(state wm.CircuitState) func() {
	return func() {
		r.tripped, r.heldOpen = true, false
		r.moves++
		r.moving++
		err := r.pool.SetCircuitBreaker(context.Background(), state)
		r.moving--
		r.heldOpen = err == nil && state == wm.CircuitOpen && r.moving == 0
	}
}

func advance(d time.Duration) func() {
	return func() {
		sched.Pause(d)
		sched.Notef("%v pass", d)
	}
}
