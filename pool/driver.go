package pool

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// DriverControls steer a pool by the rules of a driver that embeds it, such as a reset after a
// failover. Unlike the pool's own methods, they are not logged as an operator's moves.
type DriverControls[T any] struct{ pool *Pool[T] }

// Driver returns the controls for a driver that embeds the pool.
func (p *Pool[T]) Driver() DriverControls[T] { return DriverControls[T]{p} }

// ResizePool is [Pool.ResizePool].
func (d DriverControls[T]) ResizePool(ctx context.Context, newSize int) (int, error) {
	return d.setLimit(ctx, newSize, false)
}

func (d DriverControls[T]) setLimit(ctx context.Context, newSize int, byOperator bool) (int, error) {
	p := d.pool
	if err := p.lockIfOpen(ctx); err != nil {
		return 0, err
	}
	defer p.balanceAndUnlock()
	from := p.limit
	if err := p.resize(newSize, false); err != nil {
		return p.limit, err
	}
	wasPinned := p.controller.pinned.Swap(true)
	if newSize != from {
		p.events.emit(wm.Event{Kind: wm.EventResize, Reason: fmt.Sprintf("ResizePool moved the limit from %d", from), Count: newSize, ByOperator: byOperator})
	} else if byOperator && !wasPinned {
		p.events.emit(wm.Event{Kind: wm.EventResize, Reason: "ResizePool pinned the limit where it was", Count: newSize, ByOperator: true})
	}
	return newSize, nil
}

// ResumeControl is [Pool.ResumeControl].
func (d DriverControls[T]) ResumeControl() { d.resumeControl(false) }

func (d DriverControls[T]) resumeControl(byOperator bool) {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if p.controller.pinned.Swap(false) && !p.gate.has(closed) {
		p.events.emit(wm.Event{Kind: wm.EventResume, Reason: "ResumeControl gave the limit back to the controller", ByOperator: byOperator})
		p.controller.stepSoon(p.clock.Now())
	}
}

// Reset is [Pool.Reset], without an event.
func (d DriverControls[T]) Reset() {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.closeAll()
}

// ResetOpen is Reset for the connections that are open. It spares those being dialled.
func (d DriverControls[T]) ResetOpen() {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	for s := range p.slots.Occupied {
		p.closeWhenFree(s.Data.conn, closeReset)
	}
}

// Suspend is for a driver that knows its server to be of no use, and why. Until it is called with nil, the pool
// opens nothing, and a caller who would have to wait fails with that cause, as after a failed dial.
func (d DriverControls[T]) Suspend(cause error) {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.suspendedFor = cause
}

// Recheck is [Pool.Recheck].
func (d DriverControls[T]) Recheck() { d.pool.Recheck() }

// Guard calls hook, and turns a panic there into an [wm.EventPanic] with the given name. It is
// for a driver's own goroutines, where a panic in its user's code would end the process.
func (d DriverControls[T]) Guard(name string, hook func()) {
	d.pool.events.guard(name, hook, func(error) {})
}

// CleanUp runs finish on a goroutine of its own. It is for a Config.Close that gives up its
// connection's room before its work is done: the pool's Close and Shutdown still wait for that work.
func (d DriverControls[T]) CleanUp(finish func()) {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups++
	go func() {
		p.events.guard("Close", finish, func(error) {
			p.mu.Lock()
			defer p.balanceAndUnlock()
			p.cleanups--
		})
	}()
}

// ExpireOlderThan applies a lifetime once, for a caller whose lifetime is not
// known in advance. It closes the connections that were opened at least age ago:
// idle ones now, the others when they come back.
func (d DriverControls[T]) ExpireOlderThan(age time.Duration) {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	now := p.clock.Now()
	for s := range p.slots.Occupied {
		if conn := s.Data.conn; now-conn.opened >= age {
			p.closeWhenFree(conn, closeExpired)
		}
	}
}

// ExpireUnused applies an idle time once. It closes the connections that have
// been unused for at least unusedFor, coldest first, but leaves keep idle ones and the
// minimums. The pool may notice a release up to a second late.
func (d DriverControls[T]) ExpireUnused(unusedFor time.Duration, keep int) {
	p := d.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	active, _ := p.slots.Census()
	p.closeUnused(p.slots.Open()-active-keep, unusedFor, p.clock.Now())
}
