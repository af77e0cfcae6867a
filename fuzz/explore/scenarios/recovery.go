//go:build explore

package main

import (
	"context"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// These race the rules for overdue pings, renewals and a breaker that failed dials have opened.
var recoveryScenarios = []scenario{
	{"recovery/ping-overdue", func() {
		// The caller's ping is overdue after a second. It may answer at any moment, or never.
		var answered bool
		r := newPool(config{MaxConns: 1, Ping: pingOnce(&answered), PingAfter: time.Millisecond, AcquireTimeout: 3 * time.Second}, 1)
		sched.Advance(2 * time.Millisecond)
		sched.Go(r.keep)
		sched.Rest()
		r.race(advance(time.Second), oneOf(func() {}, func() { sched.Step(); answered = true }))
		require(len(r.loans) == 1, "a caller sleeps behind its overdue ping")
		r.finish()
	}, 0, 1},
	{"recovery/checks-overdue", func() {
		var answered bool
		r := newPool(config{MaxConns: 2, Ping: pingOnce(&answered)}, 2)
		r.pool.Recheck()
		sched.Rest()
		sched.Advance(time.Second)
		sched.Rest()
		sched.Go(r.keep)
		sched.Race(sched.Rest)
		require(len(r.loans) == 1 && r.dials == 3 && r.open == 2, "one waiter got %d connections, and left %d open", len(r.loans), r.open)
		answered = true
		r.finish()
	}, 1, 2},
	{"recovery/long-loan", func() {
		r := newPool(config{MaxConns: 1, Ping: ping, PingAfter: time.Second}, 1)
		r.play(inTurn(r.hold(1)[0].release, r.cycle), advance(time.Second/4))
	}, 1, 2},
	{"recovery/renew", func() {
		r := newPool(config{MaxConns: oneOf(1, 2)}, 1)
		l := r.hold(1)[0]
		r.play(func() { l.end(pool.Lease[*conn].Renew) }, oneOf(l.destroy, inTurn(l.release, r.keep)))
	}, 1, 2},
	{"recovery/dial-closes-breaker", func() {
		r := newPool(config{MaxConns: 2, AcquireTimeout: time.Minute, Breaker: breaker.Config{Failures: 1, Window: 1}}, 0)
		r.refusals, r.tripped = 2, true
		r.start(r.keep)
		r.requireBreaker(wm.CircuitOpen)
		r.race(advance(100*time.Millisecond), r.keep)
		r.requireBreaker(wm.CircuitClosed)
		r.finish()
	}, 1, 2},
	{"recovery/burst-after-rest", func() {
		r := newPool(config{MaxConns: 2, AcquireTimeout: time.Minute, Breaker: breaker.Config{Failures: 1, Window: 1, Probes: 1}}, 0)
		r.refusals, r.tripped = 3, true
		r.start(r.keep)
		for range 3 {
			r.start(advance(100 * time.Millisecond))
		}
		r.requireBreaker(wm.CircuitHalfOpen)
		r.race(r.keep, r.keep)
		require(len(r.loans) == 2, "the server is back, and %d of 2 callers were served", len(r.loans))
		r.finish()
	}, 1, 2},
}

// pingOnce returns a ping that hangs until answered is set, or it is cut short.
func pingOnce(answered *bool) func(context.Context, *conn) error {
	return func(ctx context.Context, c *conn) error {
		c.claim()
		defer c.unclaim()
		sched.Await(func() bool { return *answered || c.server.site.healed || sched.Closed(ctx.Done()) })
		return ctx.Err()
	}
}
