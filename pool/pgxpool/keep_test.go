package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// The behaviour of pgx's pool that programs rely on.

func TestNothingIsDialledAheadOfDemand(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=10")
		pass(time.Hour)
		equal(t, "dials of an unused pool", r.server.Counts().Dials, 0)
		hold(t, r.Pool, 1)
		pass(10 * time.Minute)
		equal(t, "dials at full use of one", r.server.Counts().Dials, 1)
	})
}

func TestConstructorsContextGivesValuesButNoCancellation(t *testing.T) {
	bubble(t, func(t *testing.T) {
		type key struct{}
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "mine"))
		cancel()
		config := parse(t, fakepg.DSN+"pool_min_conns=2")
		new(fakepg.Server).Wire(&config.ConnConfig.Config)
		config.AfterConnect = func(ctx context.Context, _ *pgx.Conn) error {
			equal(t, "value", ctx.Value(key{}), "mine")
			return ctx.Err()
		}
		p, err := pgxpool.NewWithConfig(ctx, config)
		ok(t, err)
		defer p.Close()
		synctest.Wait()
		equal(t, "idle", p.Stat().IdleConns(), 2)
	})
}

func TestMinConnsCountsLentConnections(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=8 pool_min_conns=3")
		hold(t, r.Pool, 3)
		pass(5 * time.Minute)
		equal(t, "open", r.server.Counts().Open, 3)
	})
}

func TestOddSettingsHaveTheirOldMeaning(t *testing.T) {
	for settings, want := range map[string]struct{ atStart, after90s, after2h int }{
		"pool_min_conns=9":                                                  {4, 4, 4},
		"pool_min_idle_conns=9":                                             {4, 4, 4},
		"pool_min_conns=-1 pool_min_idle_conns=-1":                          {0, 1, 0},
		"pool_max_conn_lifetime=-1s pool_max_conn_idle_time=9h":             {0, 1, 1},
		"pool_max_conn_lifetime=0 pool_max_conn_idle_time=9h":               {0, 1, 1},
		"pool_max_conn_idle_time=0":                                         {0, 0, 0},
		"pool_max_conn_idle_time=-1h":                                       {0, 0, 0},
		"pool_max_conn_idle_time=0 pool_min_conns=1":                        {1, 1, 1},
		"pool_ping_timeout=-1s pool_max_conn_lifetime_jitter=-10m":          {0, 1, 0},
		"pool_max_conn_lifetime=1s pool_max_conn_lifetime_jitter=-2562047h": {0, 0, 0},
		"pool_max_conn_lifetime=2562047h pool_max_conn_lifetime_jitter=2562047h pool_max_conn_idle_time=2562047h": {0, 1, 1},
		"pool_health_check_period=2562047h": {0, 1, 1},
	} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_max_conns=4 "+settings)
				equal(t, "open at the start", r.server.Counts().Open, want.atStart)
				ok(t, r.Ping(t.Context()))
				pass(90 * time.Second)
				equal(t, "open after 90 s", r.server.Counts().Open, want.after90s)
				pass(2 * time.Hour)
				equal(t, "open after 2 h", r.server.Counts().Open, want.after2h)
			})
		})
	}
}

func TestJitterLengthensLife(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=40 pool_max_conn_lifetime=10m pool_max_conn_lifetime_jitter=10m pool_health_check_period=1s")
		fill(t, r.Pool, 40)
		pass(10 * time.Minute)
		equal(t, "open at the lifetime", r.server.Counts().Open, 40)
		pass(5 * time.Minute)
		if open := r.server.Counts().Open; open == 0 || open == 40 {
			t.Errorf("%d of 40 are open half-way through the jitter", open)
		}
		pass(5*time.Minute + 2*time.Second)
		equal(t, "closed for their age", r.Stat().MaxLifetimeDestroyCount(), 40)
	})
}

func TestWithoutJitterLifeIsNotShortened(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=20 pool_max_conn_lifetime=10m pool_health_check_period=1s")
		fill(t, r.Pool, 20)
		pass(10*time.Minute - ms)
		equal(t, "open", r.server.Counts().Open, 20)
	})
}

func TestIdleConnectionsAreReapedAtTheHealthCheckAndNoSooner(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conn_idle_time=1s")
		fill(t, r.Pool, 2)
		pass(time.Minute - ms)
		equal(t, "open before", r.server.Counts().Open, 2)
		pass(2 * ms)
		equal(t, "open after", r.server.Counts().Open, 0)
		equal(t, "MaxIdleDestroyCount", r.Stat().MaxIdleDestroyCount(), 2)
	})
}

func TestFailedRefillIsRetriedAtTheHealthCheckAndNoSooner(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tries atomic.Int32
		r := newRig(t, "pool_min_conns=1", func(c *pgxpool.Config) {
			c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error {
				if tries.Add(1) == 1 {
					return errors.New("not yet")
				}
				return nil
			}
		})
		pass(time.Minute - ms)
		equal(t, "tries before", tries.Load(), 1)
		pass(2 * ms)
		equal(t, "open after", r.server.Counts().Open, 1)
	})
}

func TestCancelledContextFailsAcquireBesideIdleConnections(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		fill(t, r.Pool, 1)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := r.Acquire(ctx)
		equal(t, "error", err, context.Canceled)
	})
}

func TestOneCallerKeepsItsTemporaryTable(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_max_conns=4"))
	fill(t, p, 4)
	ok(t, exec(t.Context(), p, "create temp table mine (n int)"))
	for range 300 {
		ok(t, exec(t.Context(), p, "insert into mine values (1)"))
	}
}

func TestAcquireChecksExpiryThenPingsThenPrepares(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var (
			r     rig
			steps []string
		)
		r = newRig(t, "pool_max_conn_lifetime=10s", func(c *pgxpool.Config) {
			c.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool {
				steps = append(steps, fmt.Sprint("ask ", p.Conn.PgConn().PID(), " idle ", p.IdleDuration))
				return true
			}
			c.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) {
				steps = append(steps, fmt.Sprint("prepare after ping ", r.server.Counts().Pings))
				return true, nil
			}
			c.BeforeAcquire = func(context.Context, *pgx.Conn) bool { panic("PrepareConn overrules it") }
		})
		c := acquire(t, r.Pool)
		pass(3 * time.Second)
		c.Release()
		pass(7 * ms)
		fill(t, r.Pool, 1)
		pass(10 * time.Second)
		fill(t, r.Pool, 1)
		equal(t, "steps", strings.Join(steps, "; "), "ask 1 idle 0s; prepare after ping 1; "+
			"ask 1 idle 7ms; prepare after ping 2; ask 2 idle 0s; prepare after ping 3")
	})
}

func TestAcquireTriesMaxConnsPlusOneTimes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		tries := 0
		r := newRig(t, "pool_max_conns=3", func(c *pgxpool.Config) {
			c.BeforeAcquire = func(context.Context, *pgx.Conn) bool { tries++; return false }
		})
		_, err := r.Acquire(t.Context())
		mentions(t, err, "too many failed attempts")
		equal(t, "tries", tries, 4)
	})
}

func TestConnectionIdleForOverASecondIsPinged(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		for range 5 {
			fill(t, r.Pool, 1)
			pass(time.Second)
		}
		equal(t, "pings at a second", r.server.Counts().Pings, 0)
		pass(ms)
		fill(t, r.Pool, 1)
		equal(t, "pings beyond it", r.server.Counts().Pings, 1)
	})
}

func TestHeartbeatSparesTheCallerThePing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_heartbeat=10s")
		fill(t, r.Pool, 1)
		pass(time.Minute)
		beats := r.server.Counts().Pings
		if beats < 6 {
			t.Errorf("%d heartbeats in six periods", beats)
		}
		fill(t, r.Pool, 1)
		equal(t, "pings", r.server.Counts().Pings, beats)
	})
}

func TestSilentConnectionLeavesTimeForAFreshOne(t *testing.T) {
	for settings, limit := range map[string]time.Duration{
		"":                        2500 * ms,
		"pool_keep_on_cancel=on":  2500 * ms,
		"pool_ping_timeout=100ms": 150 * ms,
		"pool_ping_timeout=4s":    4050 * ms,
	} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_max_conns=4 "+settings)
				fill(t, r.Pool, 4)
				pass(2 * time.Second)
				r.server.SilenceOpen()
				began := time.Now()
				ok(t, exec(within(t, 5*time.Second), r.Pool, "select"))
				if took := time.Since(began); took > limit || took < r.Config().PingTimeout {
					t.Errorf("took %v", took)
				}
			})
		})
	}
}

func TestAbandonedPingIsCutOffAMinuteAfterTheCancellation(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		fill(t, r.Pool, 1)
		pass(2 * time.Second)
		r.server.SilenceOpen()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(20*time.Second, cancel)
		_, err := r.Acquire(ctx)
		is(t, err, context.Canceled)
		pass(time.Minute - ms)
		equal(t, "open before", r.server.Counts().Open, 1)
		pass(time.Second)
		equal(t, "open after", r.server.Counts().Open, 0)
	})
}

func TestConnectionReleasedUnfitIsDestroyed(t *testing.T) {
	for name, spoil := range map[string]func(context.Context, *pgx.Conn){
		"closed":           func(ctx context.Context, c *pgx.Conn) { c.Close(ctx) },
		"busy":             func(ctx context.Context, c *pgx.Conn) { c.PgConn().Exec(ctx, "select 1") },
		"in a transaction": func(ctx context.Context, c *pgx.Conn) { _, _ = c.Exec(ctx, "begin") },
		"in a failed one":  func(ctx context.Context, c *pgx.Conn) { _, _ = c.Exec(ctx, "begin; select 1/0") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t, postgres.DSN("pool_max_conns=1"))
			c := acquire(t, p)
			spoil(t.Context(), c.Conn())
			c.Release()
			ok(t, p.Ping(t.Context()))
			equal(t, "dials", p.Stat().NewConnsCount(), 2)
			equal(t, "counted as broken", p.Stats().ClosedBroken, 0)
		})
	}
}

func TestUnfinishedCleanupKeepsItsSlotOnlyBriefly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1")
		fill(t, r.Pool, 1)
		r.server.SilenceOpen()
		is(t, exec(within(t, 10*ms), r.Pool, "select"), context.DeadlineExceeded)
		began := time.Now()
		ok(t, r.Ping(t.Context()))
		if waited := time.Since(began); waited < 50*ms || waited > 150*ms {
			t.Errorf("waited %v for the slot", waited)
		}
	})
}

func TestAfterReleaseDoesNotBlockRelease(t *testing.T) {
	bubble(t, func(t *testing.T) {
		finish := make(chan bool)
		r := newRig(t, "", func(c *pgxpool.Config) { c.AfterRelease = func(*pgx.Conn) bool { return <-finish } })
		fill(t, r.Pool, 2)
		equal(t, "acquired meanwhile", r.Stat().AcquiredConns(), 2)
		finish <- true
		finish <- false
		synctest.Wait()
		equal(t, "idle", r.Stat().IdleConns(), 1)
		equal(t, "open", r.server.Counts().Open, 1)
	})
}

func TestConnectionThatAHookSpoiledIsNotLent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "", func(c *pgxpool.Config) {
			c.AfterRelease = func(c *pgx.Conn) bool { _, err := c.Exec(context.Background(), "begin"); return err == nil }
			c.PrepareConn = func(ctx context.Context, c *pgx.Conn) (bool, error) {
				if _, bounded := ctx.Deadline(); !bounded {
					return true, nil
				}
				_, err := c.Exec(ctx, "hang")
				return true, err
			}
		})
		is(t, r.Ping(within(t, ms)), context.DeadlineExceeded)
		ok(t, r.Ping(t.Context()))
		synctest.Wait()
		equal(t, "open", r.server.Counts().Open, 0)
	})
}

func TestStaleReleaseNeverTouchesALaterLoan(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1")
		var stale []*pgxpool.Conn
		for range 600 { // several slabs
			c := acquire(t, r.Pool)
			for _, old := range stale {
				old.Release()
			}
			equal(t, "acquired", r.Stat().AcquiredConns(), 1)
			c.Release()
			stale = append(stale, c)
		}
	})
}

func TestHijackFreesTheSlotAndLeavesTheConnectionOpen(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1")
		c := acquire(t, r.Pool)
		conn := c.Hijack()
		defer conn.Close(t.Context())
		panics(t, func() { c.Hijack() })
		ok(t, r.Ping(t.Context()))
		r.Close()
		ok(t, conn.Ping(t.Context()))
	})
}

func TestCloseWaitsForLoansAndCanBeRepeated(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		c := acquire(t, r.Pool)
		var closers sync.WaitGroup
		var closed atomic.Int32
		for range 2 {
			closers.Go(func() { r.Close(); closed.Add(1) })
		}
		pass(time.Hour)
		equal(t, "returned while one is out", closed.Load(), 0)
		c.Release()
		closers.Wait()
		r.Close()

		ctx := t.Context()
		rows, _ := r.Query(ctx, "")
		for _, err := range []error{
			second(r.Acquire(ctx)), r.Ping(ctx), exec(ctx, r.Pool, ""), rows.Err(), r.QueryRow(ctx, "").Scan(),
			second(r.Begin(ctx)), r.SendBatch(ctx, new(pgx.Batch)).Close(), second(r.CopyFrom(ctx, nil, nil, nil)),
			second(r.CurrentWatermark(ctx)), second(r.PeakWatermark(ctx)), second(r.ResizePool(ctx, 1)),
			second(r.DrainIdleConnections(ctx, 0)), second(r.CircuitBreakerState(ctx)), r.SetCircuitBreaker(ctx, wm.CircuitOpen),
		} {
			is(t, err, wm.ErrPoolClosed, puddle.ErrClosedPool)
		}
	})
}

func TestNoLimitTakesUnder2MiB(t *testing.T) {
	config := parse(t, postgres.DSN())
	config.MaxConns = math.MaxInt32
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	ok(t, err)
	defer p.Close()
	ok(t, p.Ping(t.Context()))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used >= 2<<20 {
		t.Errorf("took %d bytes", used)
	}
	equal(t, "MaxConns", p.Stat().MaxConns(), math.MaxInt32)

	for asked, want := range map[int]int{5: 5, math.MaxInt32: pool.MaxSize} {
		limit, err := p.ResizePool(t.Context(), asked)
		ok(t, err)
		equal(t, "limit", limit, want)
		equal(t, "MaxConns", int(p.Stat().MaxConns()), asked)
	}
}

func TestStatFigures(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=3")
		r.server.Set(fakepg.Behaviour{DialTime: time.Second})
		fill(t, r.Pool, 2)
		hold(t, r.Pool, 2)
		_, err := r.Acquire(within(t, 10*ms))
		is(t, err, context.DeadlineExceeded, pool.ErrTimeout)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		is(t, r.Ping(ctx), context.Canceled)

		s := r.Stat()
		equal(t, "connections", [5]int32{s.AcquiredConns(), s.IdleConns(), s.ConstructingConns(), s.TotalConns(), s.MaxConns()}, [5]int32{2, 0, 1, 3, 3})
		equal(t, "counts", [4]int64{s.AcquireCount(), s.EmptyAcquireCount(), s.CanceledAcquireCount(), s.NewConnsCount()}, [4]int64{4, 2, 2, 3})
		equal(t, "EmptyAcquireWaitTime", s.EmptyAcquireWaitTime(), 2*time.Second)
		equal(t, "AcquireDuration", s.AcquireDuration(), 2*time.Second)
	})
}

func TestDialsGetPgxsTimeouts(t *testing.T) {
	for settings, want := range map[string]time.Duration{"": 2 * time.Minute, "connect_timeout=300": 5 * time.Minute} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, settings)
				r.server.Set(fakepg.Behaviour{DialTime: time.Hour})
				began := time.Now()
				is(t, r.Ping(t.Context()), context.DeadlineExceeded)
				equal(t, "gave up after", time.Since(began), want)
			})
		})
	}
}

func TestPanicInADialOrCloseHookLeaksNoSession(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var dials atomic.Int32
		r := newRig(t, "", func(c *pgxpool.Config) {
			c.AfterConnect = func(context.Context, *pgx.Conn) error {
				if dials.Add(1) == 1 {
					panic("in set-up")
				}
				return nil
			}
			c.BeforeClose = func(*pgx.Conn) { panic("in tear-down") }
		})
		mentions(t, r.Ping(t.Context()), "in set-up")
		ok(t, r.Ping(t.Context()))
		r.Close()
		synctest.Wait()
		equal(t, "open", r.server.Counts().Open, 0)
	})
}
