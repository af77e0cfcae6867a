package pool_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func (r *rig) timedClose() time.Duration {
	start := time.Now()
	r.Close()
	return time.Since(start)
}

func TestCloseWakesWaitersAndReturnsOnceAllIsClosed(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{CloseTime: ms}, func(r *rig) {
		l, waiters := r.take(), r.askMany(4)
		first, second := meanwhile(r, r.timedClose), meanwhile(r, r.timedClose)
		for _, c := range append(waiters, r.ask()) {
			r.is(c.wait().err, wm.ErrPoolClosed)
			r.equal("wait", c.waited, time.Duration(0))
		}
		r.must(l.Value().Use(r.Context(), time.Second))
		l.Release()
		r.equal("times in Close", [3]time.Duration{first(), second(), r.timedClose()}, [3]time.Duration{time.Second + ms, time.Second + ms, 0})
	})
}

func TestCloseDoesNotWaitForThePoolsOwnWorkOnASilentNetwork(t *testing.T) {
	for name, begin := range map[string]func(*rig){
		"Dial":        func(r *rig) { r.server.Set(behaviour{DialTime: fakeconn.Forever}); r.ask() },
		"Check":       func(r *rig) { r.stale().Silence(); r.Recheck() },
		"CallersPing": func(r *rig) { r.stale().Silence(); r.ask() },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{PingAfter: time.Second}, behaviour{}, func(r *rig) {
				begin(r)
				r.pass(ms)
				between(r, "time in Close", r.timedClose(), 0, time.Second)
			})
		})
	}
}

// pgxpool's Close waits for it too. Shutdown is the way to bound that.
func TestCloseWaitsOutAnAbandonedPing(t *testing.T) {
	bubble(t, config{PingAfter: time.Second}, behaviour{}, func(r *rig) {
		r.stale().Silence()
		c := r.ask()
		c.cancel()
		c.wait()
		r.equal("time in Close", r.timedClose(), time.Minute)
	})
}

func TestAConnectionThatArrivesAfterCloseIsClosed(t *testing.T) {
	bubble(t, config{}, behaviour{DialTime: time.Second}, func(r *rig) {
		deaf := rigOn(r.T, r.server, config{MinIdle: 2, Dial: func(ctx context.Context) (conn, error) {
			return r.server.Dial(context.WithoutCancel(ctx))
		}})
		deaf.ask()
		deaf.Close()
		r.equal("closed", r.seen().Closed, r.seen().Dials)
	})
}

func TestAClosedPoolDoesNothingMore(t *testing.T) {
	cfg := pool.PaymentsSQL[conn]()
	cfg.MaxLifetime = 2 * time.Second
	bubble(t, cfg, behaviour{DialTime: 10 * ms}, func(r *rig) {
		r.offer(500, 1600*ms, time.Second, r.query(50*ms))
		r.Close()
		before := r.seen()
		r.Reset()
		r.Recheck()
		r.equal("idle leases", len(r.AcquireIdle(r.Context())), 0)
		r.pass(time.Hour)
		r.equal("traffic", r.seen(), before)
	})
}

func leakOne(r *rig) lease { return r.take() }

func TestShutdownReturnsAtItsDeadlineAndSaysWhatIsStillOut(t *testing.T) {
	bubble(t, config{LeakThreshold: time.Hour}, behaviour{}, func(r *rig) {
		leaked := leakOne(r)
		r.warm(2)
		start, err := time.Now(), r.Shutdown(r.within(time.Second))
		r.equal("time in Shutdown", time.Since(start), time.Second)
		r.is(err, context.DeadlineExceeded)
		var report *pool.ShutdownError
		r.equal("is a ShutdownError", errors.As(err, &report), true)
		r.equal("out, pending and holders", [3]int{report.Out, report.Pending, len(report.Holders)}, [3]int{1, 0, 1})
		r.mentions(err.Error(), "leakOne", "close_test.go", "held for 1s")

		r.must(leaked.Value().Use(r.Context(), ms))
		leaked.Release()
		r.equal("closed", r.seen().Closed, 3)
		r.must(r.Shutdown(r.within(-1)))
	})
}

func TestALeakIsReportedOnceWithWhereItBeganAndIsNotTakenBack(t *testing.T) {
	bubble(t, config{MaxConns: 1, LeakThreshold: 10 * time.Second}, behaviour{}, func(r *rig) {
		for range 3 {
			l := r.take()
			r.pass(9 * time.Second)
			l.Release()
		}
		for n := range 2 {
			r.pass(time.Minute)
			r.equal("leaks", len(r.eventsOf(wm.EventLeak)), n)
			leaked := leakOne(r)
			r.pass(12 * time.Second)
			r.mentions(r.eventsOf(wm.EventLeak)[n].Reason, "leakOne", "close_test.go")
			r.is(r.askWith(r.within(time.Minute)).wait().err, pool.ErrTimeout)
			leaked.Release()
		}
		r.equal("leaks", r.Stats().Leaks, int64(2))
	})
}

func TestAStackBeginsWithTheAcquireAndItsCaller(t *testing.T) {
	bubble(t, config{MaxConns: 1, LeakThreshold: time.Hour}, behaviour{}, func(r *rig) {
		// The first call waits for a dial, and the last takes the hot path.
		for _, ctx := range []context.Context{r.Context(), r.Context(), r.at(pool.Low), r.Context()} {
			l, err := r.Acquire(ctx)
			r.must(err)
			stack := r.Inspector().Inspect(1).Holders[0].Stack
			r.mentions(stack[0], ").Acquire ")
			r.mentions(stack[1], "TestAStackBeginsWithTheAcquireAndItsCaller")
			l.Release()
		}
	})
}

func TestAClosedPoolAndItsConnectionsCanBeCollected(t *testing.T) {
	cfg := pool.PaymentsCache[conn]()
	p, err := pool.New(wired(t, cfg))
	if err != nil {
		t.Fatal(err)
	}
	l, _ := p.Acquire(t.Context())
	connection, closed := weak.Make(l.Value()), weak.Make(p)
	l.Destroy()
	eventually(t, "a closed connection is collected", func() bool { runtime.GC(); return connection.Value() == nil })
	p.Close()
	eventually(t, "the pool is collected", func() bool { runtime.GC(); return closed.Value() == nil })
}
