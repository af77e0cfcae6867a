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
	overdue  pingplan.Overdue

	// alive has the values of Config.Background, and ends when the pool closes.
	alive context.Context
	stop  context.CancelFunc
}

func (g *pinger[T]) init(cfg *Config[T], events *reporter, c *clock.Clock) {
	g.ping, g.events, g.clock = cfg.Ping, events, c
	g.timeouts.Fixed, g.timeouts.Heartbeat = cfg.PingTimeout, cfg.Heartbeat
	g.alive, g.stop = context.WithCancel(cfg.Background)
}

// run pings a connection, and then calls finish however that ended.
func (g *pinger[T]) run(ctx context.Context, value T, finish func(error)) {
	var err error
	start := g.clock.Now()
	g.events.guard("Ping", func() { err = g.ping(ctx, value) }, func(panicked error) {
		if err = cmp.Or(panicked, err); err == nil || ctx.Err() != nil {
			g.timeouts.Record(g.clock.Now() - start)
		}
		finish(err)
	})
}

// runInBackground is run for a ping that no caller waits for. It calls onOverdue if the ping
// becomes so. finish must end the ping in the overdue set.
func (g *pinger[T]) runInBackground(value T, dialTime time.Duration, onOverdue func(), finish func(*pingplan.Ping, error)) {
	limits := g.timeouts.InBackground(dialTime)
	ctx, cancel := context.WithTimeout(g.alive, limits.Timeout)
	defer cancel()
	ping := &pingplan.Ping{Cancel: cancel}
	if limits.Overdue < limits.Timeout {
		defer g.overdueAfter(limits.Overdue, ping, onOverdue).Stop()
	}
	g.run(ctx, value, func(err error) { finish(ping, err) })
}

func (g *pinger[T]) overdueAfter(d time.Duration, ping *pingplan.Ping, onOverdue func()) *time.Timer {
	return time.AfterFunc(d, func() {
		if g.overdue.Add(ping) {
			onOverdue()
		}
	})
}

// A callerPing runs on a goroutine beside its caller, so that a caller who leaves does not
// cost the connection. Whichever of the two sets firstDone leaves the lease to the other.
type callerPing struct {
	pingplan.Ping
	firstDone atomic.Bool
	done      clock.Signal
	err       error
}

// pingForCaller checks the connection of l on behalf of c. Once the ping is overdue the caller
// looks for another connection, and gets this one after all if its answer comes first.
func (p *Pool[T]) pingForCaller(c *call, l Lease[T], now clock.Instant) (validation, error) {
	g, dialTime := &p.pinger, p.dials.AverageTime()
	c.arrived = cmp.Or(c.arrived, now)
	c.startTimeout(now, p.cfg.AcquireTimeout)
	giveUpAt := c.giveUpAt
	deadline := min(p.clock.Deadline(c.ctx), giveUpAt)
	limits := g.timeouts.ForCaller(now, deadline, dialTime)
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.ctx))
	cutoff := time.AfterFunc(limits.Timeout, cancel)

	// A failed ping does not count against the breaker: a firewall that forgets idle
	// connections is no reason to turn callers away.
	ping := &callerPing{Ping: pingplan.Ping{Cancel: cancel}, done: clock.NewSignal()}
	closeDead := func() {
		p.closeUnlent(l, closeBroken)
		g.overdue.End(&ping.Ping) // not sooner, or a second ping would be cut short for the same waiter
		p.Recheck()
	}
	stopOnClose := context.AfterFunc(g.alive, cancel)
	go func() {
		g.run(ctx, l.value, func(err error) {
			ping.err = err
			cutoff.Stop()
			stopOnClose()
			cancel()
			switch {
			case ping.firstDone.CompareAndSwap(false, true):
				ping.done.Notify()
			case err == nil:
				g.overdue.End(&ping.Ping)
				l.slot.Data.lastAlive = p.clock.Now()
				p.returnUnlent(l)
			default:
				closeDead()
			}
		})
	}()

	waitUntil := giveUpAt
	if limits.Overdue < limits.Timeout {
		waitUntil = min(giveUpAt, now+limits.Overdue)
	}
	waitCtx := c.ctx
	if waitUntil != clock.Never {
		var stop context.CancelFunc
		waitCtx, stop = context.WithTimeout(c.ctx, waitUntil-now)
		defer stop()
	}
	if ping.done.Wait(waitCtx.Done()) || !ping.firstDone.CompareAndSwap(false, true) {
		if ping.err != nil {
			closeDead()
			return rejected, ping.err
		}
		return usable, nil
	}
	if c.ctx.Err() == nil && waitUntil < giveUpAt {
		g.overdue.Add(&ping.Ping)
		p.Recheck() // before the caller goes on, or it would ping the next idle connection in turn
		return expired, nil
	}
	// The caller has left. The ping runs on, and with no deadline Close waits for it, as in pgxpool.
	if deadline == clock.Never {
		stopOnClose()
	}
	if g.timeouts.Fixed == 0 && cutoff.Stop() {
		cutoff.Reset(pingplan.Longest)
		overdue := min(limits.Overdue, g.timeouts.InBackground(dialTime).Overdue)
		g.overdueAfter(now+overdue-p.clock.Now(), &ping.Ping, p.Recheck)
	}
	return failed, p.interrupted(waitCtx.Err())
}
