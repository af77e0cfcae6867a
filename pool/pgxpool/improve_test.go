package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// Where the drop-in does better than pgx's pool, and what its own settings do.

func TestWaiterTakesAReleaseThatBeatsItsDial(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		r.server.Set(fakepg.Behaviour{DialTime: 500 * ms})
		time.AfterFunc(10*ms, hold(t, r.Pool, 1))
		began := time.Now()
		acquire(t, r.Pool)
		equal(t, "wait", time.Since(began), 10*ms)
	})
}

func TestMinIdleConnsIsRefilledAsConnectionsAreTaken(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=8 pool_min_idle_conns=2")
		hold(t, r.Pool, 2)
		pass(ms)
		equal(t, "idle", r.Stat().IdleConns(), 2)
	})
}

func TestIdleExpiryDoesNotChurnMinIdleConns(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_min_idle_conns=2 pool_max_conn_idle_time=1s")
		pass(30 * time.Minute)
		equal(t, "dials", r.server.Counts().Dials, 2)
	})
}

func TestShutdownFailsWaitersAndNamesWhatIsOut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1 pool_leak_threshold=1h")
		acquire(t, r.Pool)
		var waiters sync.WaitGroup
		began := time.Now()
		for range 4 {
			waiters.Go(func() {
				is(t, r.Ping(t.Context()), wm.ErrPoolClosed, puddle.ErrClosedPool)
				equal(t, "wait", time.Since(began), 0)
			})
		}
		synctest.Wait()
		err := r.Shutdown(within(t, time.Second))
		waiters.Wait()
		var out *pool.ShutdownError
		if !errors.As(err, &out) || out.Out != 1 {
			t.Fatalf("got %v", err)
		}
		mentions(t, err, "improve_test.go")
	})
}

func TestBackgroundChecksTakeAFewConnectionsAtATime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=16 pool_heartbeat=10s")
		r.server.Set(fakepg.Behaviour{PingTime: 20 * ms})
		fill(t, r.Pool, 16)
		pass(3*time.Minute + 5*time.Second)
		if seen := r.server.Counts(); seen.Pings < 16*18 || seen.PeakPings > 2 {
			t.Errorf("%d pings, %d at once", seen.Pings, seen.PeakPings)
		}
	})
}

func TestQueriesInARowShareAConnectionDespiteAfterRelease(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "", func(c *pgxpool.Config) {
			c.AfterRelease = func(*pgx.Conn) bool { time.Sleep(2 * ms); return true }
		})
		for range 10 {
			ok(t, r.Ping(t.Context()))
		}
		equal(t, "dials", r.server.Counts().Dials, 1)
	})
}

func TestAcquireTimeoutAndMaxWaitersBoundTheQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1 pool_acquire_timeout=2s pool_max_waiters=1")
		acquire(t, r.Pool)
		began, waited := time.Now(), make(chan error)
		go func() { waited <- r.Ping(t.Context()) }()
		synctest.Wait()
		turnedAway := r.Ping(t.Context())
		is(t, turnedAway, pool.ErrQueueFull)
		timedOut := <-waited
		is(t, timedOut, pool.ErrTimeout, context.DeadlineExceeded)
		equal(t, "wait", time.Since(began), 2*time.Second)
		equal(t, "safe to retry", pgconn.SafeToRetry(turnedAway) && pgconn.SafeToRetry(timedOut), true)
	})
}

func TestLIFOServesTheNewestWaiter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1 pool_lifo=on")
		release, served := hold(t, r.Pool, 1), make(chan int, 2)
		for i := range 2 {
			go func() { _ = r.AcquireFunc(t.Context(), func(*pgxpool.Conn) error { served <- i; return nil }) }()
			pass(5 * ms)
		}
		release()
		equal(t, "order", [2]int{<-served, <-served}, [2]int{1, 0})
	})
}

func TestLeakIsReportedOnceWithItsCaller(t *testing.T) {
	bubble(t, func(t *testing.T) {
		events := make(chan wm.Event, 10)
		r := newRig(t, "pool_name=orders pool_leak_threshold=1s", func(c *pgxpool.Config) {
			c.OnEvent = func(e wm.Event) { events <- e }
		})
		c := acquire(t, r.Pool)
		pass(time.Minute)
		equal(t, "events", len(events), 1)
		if e := <-events; e.Kind != wm.EventLeak || e.Pool != "orders" || !strings.Contains(e.Reason, "improve_test.go") {
			t.Errorf("got %+v", e)
		}
		ok(t, c.Ping(t.Context()))
	})
}

func TestControllerWarmsOnlyWhenSwitchedOn(t *testing.T) {
	for settings, warms := range map[string]bool{"": false, "pool_watermarks=on": true} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_max_conns=10 "+settings)
				hold(t, r.Pool, 4)
				pass(5 * time.Second)
				equal(t, "opened ahead", r.Stat().IdleConns() > 0, warms)
			})
		})
	}
}

func TestBreakerOpensOnlyWhenSwitchedOnAndHeals(t *testing.T) {
	for settings, opens := range map[string]bool{"": false, "pool_breaker=on": true} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, settings)
				refused := errors.New("refused")
				r.server.Set(fakepg.Behaviour{DialErr: refused})
				for range 100 {
					is(t, r.Ping(t.Context()), refused)
					pass(100 * ms)
				}
				equal(t, "opened", r.Stats().Refused > 0, opens)
				r.server.Set(fakepg.Behaviour{})
				pass(3 * time.Second)
				for range 10 {
					ok(t, r.Ping(t.Context()))
				}
				equal(t, "state", r.Stats().Circuit, wm.CircuitClosed)
			})
		})
	}
}

func TestConnectionThatProvesSilentHasItsSiblingsChecked(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=4")
		fill(t, r.Pool, 4)
		r.server.SilenceOpen()
		is(t, exec(within(t, 50*ms), r.Pool, "select"), context.DeadlineExceeded)
		pass(2 * time.Second)
		ok(t, exec(within(t, 50*ms), r.Pool, "select"))
		pass(time.Minute)
		equal(t, "open", r.server.Counts().Open, 1)
	})
}

func TestCancelledQueryDoesNotHaveItsSiblingsChecked(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=4")
		fill(t, r.Pool, 4)
		is(t, exec(within(t, 50*ms), r.Pool, "hang"), context.DeadlineExceeded)
		pass(2 * time.Second)
		equal(t, "pings", r.server.Counts().Pings, 0)
		equal(t, "open", r.server.Counts().Open, 3)
	})
}

func TestObserverGetsTheLengthOfALoan(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		var held time.Duration
		defer r.Observe(pool.Observer{Released: func(d time.Duration) { held = d }})()
		release := hold(t, r.Pool, 1)
		pass(7 * ms)
		release()
		equal(t, "held", held, 7*ms)
	})
}

func TestSilentConnectionsCostLessThanADeadlinesWorthOfRequests(t *testing.T) {
	for _, load := range []struct {
		conns, perSecond int
		deadline         time.Duration
	}{{4, 20, time.Second}, {16, 200, 500 * ms}, {48, 600, 300 * ms}} {
		t.Run(fmt.Sprint(load), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, fmt.Sprint("pool_max_conns=", load.conns))
				r.server.Set(fakepg.Behaviour{DialTime: 10 * ms})
				fill(t, r.Pool, load.conns)
				r.server.SilenceOpen()
				var failed atomic.Int32
				together(2*load.perSecond, func(i int) {
					time.Sleep(time.Duration(i) * time.Second / time.Duration(load.perSecond))
					if exec(within(t, load.deadline), r.Pool, "select") != nil {
						failed.Add(1)
					}
				})
				t.Log(failed.Load(), "failed")
				if n := float64(failed.Load()); n == 0 || n > load.deadline.Seconds()*float64(load.perSecond) {
					t.Error("too many, or none")
				}
			})
		})
	}
}
