package pool_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/pool"
)

func TestAWaiterGetsAReleasedConnectionBeforeItsSlowDial(t *testing.T) {
	bubble(t, config{MaxConns: 2}, behaviour{DialTime: 500 * ms}, func(r *rig) {
		l, waiter := r.take(), r.ask()
		r.pass(10 * ms)
		l.Release()
		r.equal("wait", waiter.wait().waited, 10*ms)
		r.pass(time.Second)
		r.expect(1, 1, 0)
	})
}

func TestWaitersAreServedInOrder(t *testing.T) {
	for name, c := range map[string]struct {
		lifo  bool
		order []int
	}{"FIFO": {false, []int{0, 1, 3, 4}}, "LIFO": {true, []int{4, 3, 1, 0}}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 1, LIFO: c.lifo}, behaviour{}, func(r *rig) {
				l, waiters := r.take(), r.askMany(5)
				waiters[2].cancel()
				for _, i := range c.order {
					r.pass(2 * ms)
					if l.Release(); !waiters[i].served() {
						r.Fatalf("waiter %d was not served in its turn", i)
					}
					l = waiters[i].lease
				}
			})
		})
	}
}

func TestAWaiterThatGotAnUnfitConnectionKeepsItsPlace(t *testing.T) {
	var reject atomic.Bool
	prepare := func(context.Context, conn) (bool, error) { return !reject.Swap(false), nil }
	bubble(t, config{MaxConns: 1, MaxWaiters: 3, Prepare: prepare}, behaviour{DialTime: ms}, func(r *rig) {
		l, waiters := r.take(), r.askMany(3)
		reject.Store(true)
		l.Release()
		r.pass(10 * ms)
		r.equal("the first waiter is served", waiters[0].served(), true)
	})
}

func TestRunningGoroutinesPassAWaiterForAMillisecondAtMost(t *testing.T) {
	for _, hold := range []time.Duration{time.Microsecond, 5 * time.Microsecond, 100 * time.Microsecond} {
		t.Run(hold.String(), func(t *testing.T) {
			bubble(t, config{MaxConns: 2}, behaviour{}, func(r *rig) {
				const callers = 6
				results := load.Start(time.Minute).Callers(r.Context(), callers, 0, 3000*hold, r.query(hold))
				r.equal("failures", len(results.Failed()), 0)
				between(r, "longest wait", results.Max(load.Result.Wait), 0, ms+callers*hold)
			})
		})
	}
}

func TestAWaiterRunsBeforeItsReleaserComputesOn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
		const rounds = 100
		prompt := 0
		for range rounds {
			l := r.take()
			var running atomic.Bool
			go func() {
				l, _ := r.Acquire(r.Context())
				running.Store(true)
				l.Release()
			}()
			r.pass(ms)
			if l.Release(); running.Load() {
				prompt++
			}
			r.pass(ms)
		}
		// Now and then a releaser does not pause, to see whether it must.
		between(r, "waiters that ran at once", prompt, rounds*3/4, rounds)
	})
}

func TestNoConnectionIsLostToAWaiterThatLeaves(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
		for i := range 1000 {
			l, waiter := r.take(), r.ask()
			r.pass(time.Duration(i%2) * ms)
			go l.Release()
			go waiter.cancel()
			waiter.wait().Release()
			r.expect(0, 1, 0)
		}
		r.equal("dials", r.seen().Dials, 1)
	})
}

func TestTheWaitEndsAtTheEarlierOfDeadlineAndAcquireTimeout(t *testing.T) {
	bubble(t, config{MaxConns: 1, AcquireTimeout: time.Second}, behaviour{}, func(r *rig) {
		r.take()
		for _, deadline := range []time.Duration{300 * ms, time.Minute, 200 * ms, 1<<63 - 1} {
			c := r.askWith(r.within(deadline)).wait()
			r.is(c.err, pool.ErrTimeout, context.DeadlineExceeded)
			r.equal("wait", c.waited, min(deadline, time.Second))
		}
		r.equal("wait with no deadline", r.ask().wait().waited, time.Second)
	})
}

func TestMaxWaitersBoundsTheQueue(t *testing.T) {
	for _, lifo := range []bool{false, true} {
		bubble(t, config{MaxConns: 2, MaxWaiters: 3, LIFO: lifo}, behaviour{}, func(r *rig) {
			r.hold(2)
			waiters := r.askMany(3)
			r.is(r.ask().err, pool.ErrQueueFull)
			r.equal("peak waiting", r.Stats().Peak.WaitingRequests, 3)
			waiters[1].cancel()
			r.expect(2, 0, 2)
			r.ask()
			r.expect(2, 0, 3)
		})
	}
}

func TestNoWaitingFailsAtOnceButOnlyAtTheLimit(t *testing.T) {
	bubble(t, config{MaxConns: 3, MaxWaiters: pool.NoWaiting}, behaviour{DialTime: 10 * ms}, func(r *rig) {
		callers := r.askMany(4)
		r.is(callers[3].err, pool.ErrQueueFull)
		for _, c := range callers[:3] {
			r.must(c.wait().err)
		}
		r.is(r.ask().err, pool.ErrQueueFull)
	})
}

func TestNoWaitingTurnsNobodyAwayFromAnUnusedPool(t *testing.T) {
	t.Run("DuringACheck", func(t *testing.T) {
		bubble(t, config{MaxConns: 2, MaxWaiters: pool.NoWaiting}, behaviour{PingTime: ms}, func(r *rig) {
			r.warm(2)
			r.Recheck()
			r.must(r.ask().wait().err)
		})
	})
	t.Run("DuringAfterRelease", func(t *testing.T) {
		afterRelease := func(conn) bool { time.Sleep(ms); return true }
		bubble(t, config{MaxConns: 1, MaxWaiters: pool.NoWaiting, AfterRelease: afterRelease}, behaviour{}, func(r *rig) {
			r.warm(1)
			r.must(r.ask().wait().err)
		})
	})
}

func TestManyWaitersLeaveFromAnywhereInTheQueue(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
		const n = 3000
		l := r.take()
		results := meanwhile(r, func() load.Results {
			var i atomic.Int64
			return load.Start(time.Hour).Run(r.Context(), load.Burst(n), func(ctx context.Context, acquired func()) error {
				if k := i.Add(1); k%3 != 0 {
					ctx = r.within(time.Duration(1+k*7919%1000) * ms)
				}
				return r.query(ms)(ctx, acquired)
			})
		})
		r.expect(1, 0, n)
		r.pass(time.Second)
		r.expect(1, 0, n/3)
		l.Release()
		r.equal("served", len(results().Served()), n/3)
	})
}
