package pool

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/pingplan"
)

// A pinger runs Config.Ping, and learns how long that takes. It is safe for concurrent use.
type pinger[T any] struct {
	ping     func(context.Context, T) error
	events   *reporter
	clock    *clock.Clock
	timeouts pingplan.Timeouts

	// alive has the values of Config.Background, and ends when the pool closes.
	alive context.Context
	stop  context.CancelFunc
}

func (g *pinger[T]) init(cfg *Config[T], events *reporter, c *clock.Clock) {
	g.ping, g.events, g.clock, g.timeouts.Fixed = cfg.Ping, events, c, cfg.PingTimeout
	g.alive, g.stop = context.WithCancel(cfg.Background)
}

// run pings a connection, and then calls finish however that ended.
func (g *pinger[T]) run(ctx context.Context, value T, finish func(error)) {
	var err error
	start := g.clock.Now()
	g.events.guard("Ping", func() { err = g.ping(ctx, value) }, func(panicked error) {
		if err = cmp.Or(panicked, err); err == nil {
			g.timeouts.Succeeded(g.clock.Now() - start)
		}
		finish(err)
	})
}

// runInBackground is run for a ping that no caller waits for.
func (g *pinger[T]) runInBackground(value T, dialTime time.Duration, finish func(error)) {
	ctx, cancel := context.WithTimeout(g.alive, g.timeouts.InBackground(dialTime))
	defer cancel()
	g.run(ctx, value, finish)
}

// A callerPing runs on a goroutine beside its caller, so that a caller who leaves does not
// cost the connection. Whichever of the two sets firstDone leaves the lease to the other.
type callerPing struct {
	firstDone atomic.Bool
	done      clock.Signal
	err       error
}

// pingForCaller checks the connection of l on behalf of c.
func (p *Pool[T]) pingForCaller(c *call, l Lease[T], now clock.Instant) (validation, error) {
	c.arrived = cmp.Or(c.arrived, now)
	giveUpAt := c.giveUpAt(p.cfg.AcquireTimeout)
	timeout, openEnded := p.pinger.timeouts.ForCaller(now, min(p.clock.Deadline(c.ctx), giveUpAt), p.dials.AverageTime())
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.ctx))
	cutoff := time.AfterFunc(timeout, cancel)

	// A failed ping does not count against the breaker: a firewall that forgets idle
	// connections is no reason to turn callers away.
	closeDead := func() {
		p.closeUnlent(l, closeBroken)
		p.Recheck()
	}
	ping := &callerPing{done: clock.NewSignal()}
	go func() {
		p.pinger.run(ctx, l.value, func(err error) {
			ping.err = err
			cutoff.Stop()
			cancel()
			switch {
			case ping.firstDone.CompareAndSwap(false, true):
				ping.done.Notify()
			case err == nil:
				p.returnUnlent(l)
			default:
				closeDead()
			}
		})
	}()

	// Close cuts the ping short, which wakes the caller. Once the caller has left, the
	// ping runs to its end, as in pgxpool.
	defer context.AfterFunc(p.pinger.alive, cancel)()
	waitCtx := c.ctx
	if p.cfg.AcquireTimeout > 0 {
		var stop context.CancelFunc
		waitCtx, stop = context.WithTimeout(c.ctx, giveUpAt-now)
		defer stop()
	}
	if !ping.done.Wait(waitCtx.Done()) && ping.firstDone.CompareAndSwap(false, true) {
		if openEnded && cutoff.Stop() {
			cutoff.Reset(pingplan.Longest)
		}
		return failed, p.interrupted(waitCtx.Err())
	}
	if ping.err != nil {
		closeDead()
		return rejected, ping.err
	}
	return usable, nil
}
