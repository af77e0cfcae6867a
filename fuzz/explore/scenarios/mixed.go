//go:build explore

package main

import (
	"context"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/wm"
)

// These draw their settings and calls from the schedule too, to find what no
// one thought to write a scenario for.
var mixedScenarios = []scenario{
	{"mixed/pool", mixedPool, tooBig, tooBig},
	{"mixed/group", mixedGroup, tooBig, tooBig},
}

func mixedPool() {
	cfg := config{MaxConns: oneOf(1, 2, 3), MaxCapacity: 3, Ping: ping}
	for range 2 {
		oneOf(
			func() {},
			func() { cfg.MinIdle = 1 },
			func() { cfg.MinConns = 1 },
			func() { cfg.LeakThreshold = 4 * time.Second },
			func() { cfg.ShouldPing = func(context.Context, *conn, time.Duration) bool { return true } },
			func() { cfg.LIFO = true },
			func() { cfg.AcquireTimeout = time.Second },
			func() { cfg.MaxWaiters = 3 },
			func() { cfg.PingAfter = time.Millisecond },
			func() { cfg.Prepare = prepare },
			func() { cfg.AfterRelease = (*conn).works },
			func() { cfg.MaxLifetime, cfg.SweepPeriod = 4*time.Second, time.Second },
			func() { cfg.MaxIdleTime, cfg.SweepPeriod = time.Second, time.Second },
			func() { cfg.Heartbeat = 4 * time.Second },
		)()
	}
	r := newPool(cfg, sched.Choose(cfg.MaxConns+1))
	if cfg.MaxConns == 1 && oneOf(false, true) {
		r.rapidQueue(r.keep)
	}
	sched.Notef("MaxConns %d, MinIdle %d, idle %d", cfg.MaxConns, cfg.MinIdle, r.idle())
	for range 2 {
		r.race(draw(oneOf(2, 3, 4), r.anyCall)...)
	}
	r.finish()
}

func mixedGroup() {
	g := newGroup(oneOf(1, 2, 3), oneOf(2, 3))
	anyCall := func() func() {
		r := oneOf(g.routes...)
		return oneOf(r.anyBorrower(), r.anyBorrower(), r.anyBorrower(), func() { g.group.Stats() },
			oneOf(advance(time.Millisecond), func() { r.refusals = 1 }, g.close))
	}
	g.race(draw(3, anyCall)...)
	sched.Advance(oneOf(0, dropAfter))
	g.play(draw(3, anyCall)...)
}

// draw makes threads of two calls each.
func draw(n int, anyCall func() func()) (threads []func()) {
	for range n {
		threads = append(threads, inTurn(anyCall(), anyCall()))
	}
	return threads
}

func (r *rig) anyBorrower() func() {
	keep, cancel := r.cancellable()
	endOldest := func(end func(*loan)) func() {
		return func() {
			if len(r.loans) > 0 {
				end(r.loans[0])
			}
		}
	}
	return oneOf(r.cycle, r.cycle, r.keep, endOldest((*loan).release), endOldest((*loan).release),
		func() { r.take(context.Background()).destroy() },
		func() {
			ctx, stop := sched.WithTimeout(context.Background(), time.Second)
			defer stop()
			r.take(ctx).release()
		},
		func() {
			sched.Go(cancel)
			keep()
		})
}

func (r *rig) anyCall() func() {
	if oneOf(true, true, false) {
		return r.anyBorrower()
	}
	return oneOf(
		r.reset, r.drain, r.resetPeak, r.stats, r.takeIdle, r.pool.Recheck,
		oneOf(r.watermark, func() { r.sample() }),
		r.resize(oneOf(1, 2, 3)), r.resize(oneOf(1, 2, 3)),
		advance(2*time.Millisecond), advance(oneOf(time.Second, 4*time.Second)),
		func() { r.pool.Shard(oneOf(false, true)) },
		func() { r.refusals = 1 },
		func() { r.stalled = !r.stalled },
		func() { r.take(context.Background()).fail() },
		oneOf(r.close, r.setBreaker(wm.CircuitOpen), inTurn(r.setBreaker(wm.CircuitOpen), r.setBreaker(wm.CircuitHalfOpen))),
	)
}
