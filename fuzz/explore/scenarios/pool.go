//go:build explore

package main

import (
	"context"
	"net"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A waiter in these scenarios keeps what it gets, so that its own release
// cannot make up for a wake-up that another has lost.
var poolScenarios = []scenario{
	{"pool/release-wait", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.play(r.hold(1)[0].release, r.keep)
	}, 2, 4},
	{"pool/releases-waits", func() {
		r := newPool(config{MaxConns: 2, LIFO: oneOf(false, true)}, 2)
		held := r.hold(2)
		r.play(inTurn(held[0].release, held[1].release), r.keep, r.keep)
	}, 1, 2},
	{"pool/displace-wait", func() {
		r := newPool(config{MaxConns: 2}, 2)
		held := r.hold(2)
		r.play(held[0].release, held[1].release, inTurn(r.keep, r.keep))
	}, 1, 2},
	{"pool/cycles", func() {
		r := newPool(config{MaxConns: oneOf(1, 2)}, 1)
		r.play(inTurn(r.cycle, r.cycle), inTurn(r.cycle, r.keep))
	}, 1, 2},
	{"pool/ring-reuse", func() {
		r := newPool(config{MaxConns: 4}, 4)
		r.hold(1)
		r.play(r.keep, func() {
			first, second, third := r.take(context.Background()), r.take(context.Background()), r.loans[0]
			inTurn(first.release, third.release, r.keep)()
			second.release()
		})
	}, 2, 3},
	{"pool/stale-release", func() {
		r := newPool(config{MaxConns: 1}, 1)
		l := r.hold(1)[0]
		r.play(l.release, oneOf(l.release, l.destroy), r.keep)
	}, 1, 2},
	{"pool/destroy-wait", func() {
		r := newPool(config{MaxConns: 1}, 1)
		l := r.hold(1)[0]
		r.play(oneOf(l.destroy, l.fail, l.detach), r.keep)
	}, 1, 2},
	{"pool/grant-cancel", func() {
		r := newPool(config{MaxConns: 1}, 1)
		l := r.hold(1)[0]
		keep, cancel := r.cancellable()
		r.start(keep)
		r.play(l.release, cancel, r.keep)
	}, 1, 2},
	{"pool/grant-timeout", func() {
		r := newPool(config{MaxConns: 1, AcquireTimeout: due + time.Millisecond}, 1)
		l := r.hold(1)[0]
		r.start(inTurn(r.cycle, r.keep))
		r.play(l.release, advance(r.cfg.AcquireTimeout))
	}, 1, 3},
	{"pool/full-queue", func() {
		r := newPool(config{MaxConns: 1, MaxWaiters: oneOf(pool.NoWaiting, 1)}, 1)
		r.play(r.hold(1)[0].release, r.keep, r.keep)
	}, 1, 2},
	{"pool/spinner", func() {
		r := newPool(config{MaxConns: 1}, 1)
		l := r.rapidQueue(r.keep)
		r.play(l.release, oneOf(r.cycle, r.keep))
	}, 1, 3},
	{"pool/spinner-cancel", func() {
		r := newPool(config{MaxConns: 1}, 1)
		keep, cancel := r.cancellable()
		l := r.rapidQueue(keep, r.keep)
		r.play(l.release, cancel)
	}, 2, 3},
	{"pool/sharded", func() {
		r := newPool(config{MaxConns: 2}, 2)
		held := r.hold(2)
		r.pool.Shard(false)
		ending := oneOf(false, true)
		r.play(held[0].release, inTurn(func() { r.pool.Shard(ending) }, held[1].release), inTurn(r.keep, r.keep))
	}, 1, 2},
	{"pool/borrow-reap", func() {
		r := newPool(config{MaxConns: 2, MaxIdleTime: time.Second, SweepPeriod: time.Second}, 2)
		r.start(advance(time.Second))
		sched.Advance(time.Second)
		r.play(inTurn(r.cycle, r.keep))
	}, 1, 2},
	{"pool/borrow-expire", func() {
		r := newPool(config{MaxConns: 1, MaxLifetime: due * 3}, 1)
		sched.Advance(r.cfg.MaxLifetime)
		r.play(inTurn(r.cycle, r.keep))
	}, 2, 3},
	{"pool/borrow-drain", func() {
		r := newPool(config{MaxConns: 2}, oneOf(1, 2))
		r.play(r.drain, inTurn(r.cycle, r.keep))
	}, 1, 2},
	{"pool/borrow-check", func() {
		r := newPool(config{MaxConns: 1, Ping: ping}, 1)
		r.breakSome()
		r.play(r.pool.Recheck, inTurn(r.cycle, r.keep))
	}, 1, 2},
	{"pool/borrow-reset", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.play(r.reset, inTurn(r.cycle, r.keep))
	}, 1, 3},
	{"pool/borrow-close", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.play(r.close, r.cycle, r.cycle)
	}, 1, 2},
	{"pool/release-close", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.play(r.hold(1)[0].release, r.close, r.close)
	}, 2, 2},
	{"pool/hook-close", func() {
		r := newPool(config{MaxConns: 1, AfterRelease: (*conn).works}, 1)
		r.play(r.hold(1)[0].release, r.close)
	}, 2, 3},
	{"pool/release-shutdown", func() {
		r := newPool(config{MaxConns: 1}, 1)
		ctx, cancel := sched.WithCancel(context.Background())
		r.play(inTurn(r.hold(1)[0].release, cancel), func() {
			r.closing = true
			require(r.pool.Shutdown(ctx) != nil || r.size() == 0, "Shutdown succeeded with a connection open")
			r.close()
		})
	}, 1, 3},
	{"pool/shrink-release", func() {
		r := newPool(config{MaxConns: 2}, 2)
		held := r.hold(2)
		r.play(r.resize(1), held[0].release)
	}, 2, 3},
	{"pool/shrink-queue", func() {
		r := newPool(config{MaxConns: 2}, 2)
		held := r.hold(2)
		r.play(r.resize(1), inTurn(held[0].release, held[1].release), r.keep)
	}, 1, 2},
	{"pool/grow-release", func() {
		r := newPool(config{MaxConns: 1, MaxCapacity: 2}, 1)
		l := r.hold(1)[0]
		r.start(r.keep)
		r.play(inTurn(r.resize(2), oneOf(func() {}, r.resize(1))), inTurn(l.release, r.keep))
	}, 1, 2},
	{"pool/dial-close", func() {
		r := newPool(config{MaxConns: 1}, 0)
		r.stalled = oneOf(false, true)
		r.play(r.cycle, r.close)
	}, 1, 2},
	{"pool/dial-reset", func() {
		r := newPool(config{MaxConns: 1}, 0)
		r.play(r.cycle, inTurn(r.reset, r.keep))
	}, 1, 2},
	{"pool/dial-two-resets", func() {
		r := newPool(config{MaxConns: 1}, 0)
		r.stalled = true
		keep, cancel := r.cancellable()
		r.start(keep)
		r.start(inTurn(cancel, r.reset))
		r.play(r.keep, inTurn(r.reset, func() { r.stalled = false }))
	}, 1, 2},
	{"pool/dial-reset-spinner", func() {
		r := newPool(config{MaxConns: 2}, 1)
		r.stalled = true
		r.rapidQueue(inTurn(r.cycle, r.keep)).release()
		r.reset()
		r.stalled = false
		r.play()
	}, 1, 1},
	{"pool/dial-cancel", func() {
		r := newPool(config{MaxConns: 1}, 0)
		keep, cancel := r.cancellable()
		r.play(keep, inTurn(cancel, r.keep))
	}, 1, 2},
	{"pool/dial-fails", func() {
		r := newPool(config{MaxConns: 1, AcquireTimeout: oneOf(0, time.Minute)}, 0)
		r.refusals = 1
		r.play(r.keep, r.keep)
	}, 1, 2},
	{"pool/dial-hang-up", func() {
		r := newPool(config{MaxConns: 1, Socket: func(c *conn) net.Conn { return firstHangsUp{conn: c} }}, 0)
		r.race(r.cycle)
		require(r.hold(1)[0].Value().number > 1, "a connection is lent after its peer hung up")
		r.finish()
	}, 1, 2},
	{"pool/after-release-full-queue", func() {
		r := newPool(config{MaxConns: 1, MaxWaiters: pool.NoWaiting, AfterRelease: (*conn).works}, 1)
		r.race(r.hold(1)[0].release, r.keep)
		r.start(inTurn(r.keep, r.keep))
		require(r.waiting == 0, "a caller waits under NoWaiting, with no connection on its way back")
		r.finish()
	}, 1, 2},
	{"pool/drain-some", func() {
		r := newPool(config{MaxConns: 3}, 3)
		r.play(func() { r.pool.Driver().ExpireUnused(0, 2) }, inTurn(r.cycleTwo, r.keep))
	}, 1, 2},
	{"pool/shrink-passes-over", func() {
		// The connection in the hint has been unused for a while, and the one in the ring is new.
		r := newPool(config{MaxConns: 2}, 1)
		l := r.hold(1)[0]
		r.stalled = true
		keep, cancel := r.cancellable()
		r.start(keep)
		r.start(cancel)
		r.start(l.release)
		expire := func() { r.pool.Driver().ExpireUnused(time.Millisecond, 0) }
		r.start(inTurn(expire, advance(time.Millisecond), func() { r.stalled = false }))
		require(r.idle() == 2, "%d connections are idle", r.idle())
		r.play(expire, inTurn(r.cycle, r.keep))
	}, 1, 2},
	{"pool/sample", func() {
		r := newPool(config{MaxConns: 2}, 2)
		before, peak := r.sample(), 0
		sample := func() { peak = max(peak, r.sample().Peak.ActiveConnections) }
		r.race(sample, r.cycleTwo, oneOf(func() {}, r.resetPeak, r.resize(2)))
		after := r.sample()
		require(max(peak, after.Peak.ActiveConnections) >= 2, "the samples missed a burst")
		require(after.Completions-before.Completions == 2, "2 loans ended, but the samples count %d", after.Completions-before.Completions)
		r.finish()
	}, 1, 2},
	{"pool/hook-panics", func() {
		r := newPool(config{MaxConns: 1, AfterRelease: func(*conn) bool { panic("in a hook") }}, 0)
		r.play(r.hold(1)[0].release, r.keep)
	}, 1, 2},
	{"pool/refill", func() {
		r := newPool(config{MaxConns: 3, MinIdle: 1}, 0)
		l := r.hold(1)[0]
		r.stalled = true // or the end of a dial would make up for a missed alert
		r.play(r.keep, oneOf(r.resetPeak, l.release, r.cycle))
	}, 1, 2},
	{"pool/refill-twice", func() {
		r := newPool(config{MaxConns: 4, MinIdle: 2}, 0)
		r.stalled = true
		r.play(r.keep, r.keep)
	}, 1, 2},
	{"pool/ping-cancel", func() {
		r := newPool(config{MaxConns: 1, Ping: ping, PingAfter: time.Millisecond}, 1)
		r.breakSome()
		sched.Advance(2 * time.Millisecond)
		keep, cancel := r.cancellable()
		r.play(keep, inTurn(cancel, r.keep))
	}, 1, 2},
	{"pool/hooks", func() {
		r := newPool(config{MaxConns: 1, Prepare: prepare, AfterRelease: (*conn).works}, 1)
		r.breakSome()
		r.play(r.cycle, r.keep)
	}, 1, 2},
	{"pool/peak", func() {
		r := newPool(config{MaxConns: 2}, 2)
		r.start(r.resetPeak)
		r.play(oneOf(r.resetPeak, r.stats), func() {
			first := r.take(context.Background())
			inTurn(r.cycle, first.release)()
		})
	}, 2, 3},
	{"pool/controller-wakes", func() {
		r := controlledPool(oneOf(0, 1, 3))
		r.race(r.keep, advance(interval))
		r.tick(5)
		require(r.open == 2, "the controller slept through a loan, and warmed nothing")
		r.finish()
	}, 0, 1},
	{"pool/controller-rings-twice", func() {
		r := controlledPool(3)
		r.keep()
		r.play(func() { sched.Advance(time.Minute) })
	}, 1, 2},
	{"pool/breaker-opens", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.play(r.setBreaker(wm.CircuitOpen), r.keep, oneOf(r.keep, r.cycle))
	}, 1, 2},
	{"pool/breaker-probes", func() {
		r := newPool(config{MaxConns: 2, Breaker: breaker.Config{Probes: 1}}, 2)
		r.start(inTurn(r.setBreaker(wm.CircuitOpen), r.setBreaker(wm.CircuitHalfOpen)))
		keep, cancel := r.cancellable()
		r.race(keep, cancel, r.keep)
		r.start(r.keep)
		require(len(r.loans) == 1, "a half-open breaker with room for one probe has admitted %d", len(r.loans))
		r.releaseAll()
		r.requireBreaker(wm.CircuitClosed)
		r.finish()
	}, 1, 2},
	{"pool/breaker-stale", func() {
		r := newPool(config{MaxConns: 2}, 2)
		l := r.hold(1)[0]
		r.race(oneOf(l.release, l.fail), inTurn(r.setBreaker(wm.CircuitOpen), r.setBreaker(wm.CircuitHalfOpen), r.keep))
		r.requireBreaker(wm.CircuitHalfOpen)
		r.finish()
	}, 1, 2},
}

// rapidQueue hands a connection from waiter to waiter until the pool stops
// doing so, and wakes a spinner instead. It returns the loan, with the waiters queued.
func (r *rig) rapidQueue(waiters ...func()) *loan {
	r.hold(1)
	for range 8 {
		r.start(r.keep)
		r.start(r.loans[0].release)
	}
	for _, waiter := range waiters {
		r.start(waiter)
	}
	return r.loans[0]
}

const interval = 2 * due

// controlledPool returns a pool whose controller has seen it unused for some ticks, and dozes after the first.
func controlledPool(ticks int) *rig {
	r := newPool(config{MaxConns: 2, Controller: wm.Config{Interval: interval}}, 0)
	must(r.pool.WatchController())
	r.warm(1)
	r.tick(ticks)
	return r
}

func (r *rig) tick(times int) {
	for range times {
		r.start(advance(interval))
	}
}

// breakSome leaves the idle connection sound, or breaks it.
func (r *rig) breakSome() {
	l := r.hold(1)[0]
	r.start(l.release)
	l.Value().broken = oneOf(false, true)
}

func (r *rig) requireBreaker(want wm.CircuitState) {
	got, err := r.pool.CircuitBreakerState(context.Background())
	must(err)
	require(got == want, "the breaker is %v, not %v", got, want)
}

// firstHangsUp is a socket whose peer hangs up at some moment, if it is that of the first dial.
type firstHangsUp struct {
	net.Conn
	conn *conn
}

func (s firstHangsUp) OnHangUp(hungUp func()) {
	if s.conn.number == 1 {
		sched.Go(hungUp)
	}
}
