package pool

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

const (
	// longestPing bounds a ping for a caller with no deadline. It starts again
	// if the caller leaves.
	longestPing  = time.Minute
	shortestPing = 100 * time.Millisecond
)

// A ping runs beside its caller, so that a cancellation costs no connection.
// Whichever of the two swaps decided first has left; the other deals with the lease.
type ping struct {
	decided atomic.Bool
	done    signal
	err     error
}

// pingFor checks l's connection on behalf of c.
func (p *Pool[T]) pingFor(c *call, l Lease[T], now instant) (verdict, error) {
	c.arrived = cmp.Or(c.arrived, now)
	timeout, bounded := p.pingTimeout(c, now)
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.ctx))
	cutoff := afterFunc(timeout, cancel)
	g := &ping{done: newSignal()}
	spawn(func() {
		p.ping(ctx, l.value, func(err error) {
			g.err = err
			cutoff.Stop()
			cancel()
			switch {
			case g.decided.CompareAndSwap(false, true):
				g.done.notify()
			case err == nil:
				p.returnUnused(l)
			default:
				p.failedPing(l)
			}
		})
	})

	// Close wakes the caller. A ping that it has left runs on, as in pgxpool.
	defer context.AfterFunc(p.alive, cancel)()
	waitCtx := c.ctx
	if p.cfg.AcquireTimeout > 0 {
		var stop context.CancelFunc
		waitCtx, stop = context.WithTimeout(c.ctx, p.giveUpAt(c)-now)
		defer stop()
	}
	if !g.done.wait(waitCtx.Done()) && g.decided.CompareAndSwap(false, true) {
		if !bounded && cutoff.Stop() {
			cutoff.Reset(longestPing)
		}
		return failed, p.interrupted(waitCtx.Err())
	}
	if g.err != nil {
		p.failedPing(l)
		return unfit, g.err
	}
	return fit, nil
}

// pingTimeout gives a ping a third of the caller's time, so that a new
// connection can still serve it. A short deadline spares a little more: much slower
// and the caller's own request would not have made it either. The floor keeps a
// caller that is out of time from condemning a connection that is only far away.
func (p *Pool[T]) pingTimeout(c *call, now instant) (timeout time.Duration, bounded bool) {
	if p.cfg.PingTimeout > 0 {
		return p.cfg.PingTimeout, true
	}
	deadline := min(p.deadlineOf(c), p.giveUpAt(c))
	if deadline == never {
		return longestPing, false
	}
	left := deadline - now
	part := min(left/5*2, max(left/3, time.Second), longestPing)
	return max(part, shortestPing, p.slowestPing()), true
}

// slowestPing is more than a ping that works should take. A dial takes a few
// round trips, and is the measure until pings have been timed.
func (p *Pool[T]) slowestPing() time.Duration {
	return min(2*p.dialer.takes.Load(), cmp.Or(8*p.pingTakes.Load(), never))
}

// ping runs Config.Ping, and then finish however that ended.
func (p *Pool[T]) ping(ctx context.Context, value T, finish func(error)) {
	var err error
	start := p.clock.now()
	p.guard("Ping", func() { err = p.cfg.Ping(ctx, value) }, func(panicked error) {
		if err = cmp.Or(panicked, err); err == nil {
			p.pingTakes.Store(smoothed(p.pingTakes.Load(), max(1, p.clock.now()-start)))
		}
		finish(err)
	})
}

// failedPing does not count against the breaker: a firewall that forgets idle
// connections is no reason to turn callers away.
func (p *Pool[T]) failedPing(l Lease[T]) {
	p.recall(l, closeBroken)
	p.Recheck()
}
