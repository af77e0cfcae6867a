package pgxpool_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// hairTrigger has one failure open the breaker for good.
func hairTrigger(c *pgxpool.Config) {
	c.Breaker, c.BreakerConfig = true, pool.BreakerConfig{Failures: 1, Window: time.Nanosecond, OpenFor: time.Hour}
}

func together(n int, work func(i int)) {
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { work(i) })
	}
	callers.Wait()
}

func TestBreakerIgnoresWhatIsNotTheServersFault(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN(), hairTrigger, func(c *pgxpool.Config) {
		closeOnFatal := c.ConnConfig.OnPgError
		c.ConnConfig.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
			return closeOnFatal(conn, err) && err.Code != "P0001"
		}
	})
	for name, use := range map[string]func(context.Context, *pgx.Conn) error{
		"SQL error":            func(ctx context.Context, c *pgx.Conn) error { return second(c.Exec(ctx, "select 1/0")) },
		"one in a transaction": func(ctx context.Context, c *pgx.Conn) error { return second(c.Exec(ctx, "begin; select 1/0")) },
		"one that OnPgError closes on": func(ctx context.Context, c *pgx.Conn) error {
			return second(c.Exec(ctx, "do $$begin raise 'no'; end$$"))
		},
		"deadline": func(_ context.Context, c *pgx.Conn) error {
			return second(c.Exec(within(t, 5*ms), "select pg_sleep(60)"))
		},
		"cancellation": func(ctx context.Context, c *pgx.Conn) error {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(5*ms, cancel)
			return second(c.Exec(ctx, "select pg_sleep(60)"))
		},
		"own Close":               func(ctx context.Context, c *pgx.Conn) error { c.Close(ctx); return c.Ping(ctx) },
		"own Close of the socket": func(ctx context.Context, c *pgx.Conn) error { c.PgConn().Conn().Close(); return c.Ping(ctx) },
		"dawdling in a transaction": func(ctx context.Context, c *pgx.Conn) error {
			ok(t, second(c.Exec(ctx, "set idle_in_transaction_session_timeout = 1; begin")))
			return second(c.WaitForNotification(ctx))
		},
	} {
		for range 3 {
			c := acquire(t, p)
			if use(t.Context(), c.Conn()) == nil {
				t.Errorf("%s: no error", name)
			}
			c.Release()
		}
		equal(t, "state after "+name, p.Stats().Circuit, wm.CircuitClosed)
	}
}

func TestBrokenConnectionsOpenTheBreakerAlsoInRawUse(t *testing.T) {
	for name, harm := range map[string]func(context.Context, *pgx.Conn, *faultproxy.Proxy) error{
		"terminated": func(ctx context.Context, c *pgx.Conn, _ *faultproxy.Proxy) error {
			return c.PgConn().Exec(ctx, "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)").Close()
		},
		"cut": func(ctx context.Context, c *pgx.Conn, proxy *faultproxy.Proxy) error { proxy.Cut(); return c.Ping(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := faultproxy.New(t, postgres.Addr())
			p := open(t, postgres.Via(proxy.Addr()).DSN(), hairTrigger)
			for _, c := range []*pgxpool.Conn{acquire(t, p), acquire(t, p), acquire(t, p)} {
				if harm(t.Context(), c.Conn(), proxy) == nil {
					t.Error("no error")
				}
				c.Release()
			}
			is(t, p.Ping(t.Context()), pool.ErrCircuitOpen)
		})
	}
}

func TestConnectionOpenedFromAPooledOnesConfigIsItsOwn(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_keep_on_cancel=on"))
	c := acquire(t, p)
	other, err := pgx.ConnectConfig(t.Context(), c.Conn().Config())
	ok(t, err)
	equal(t, "SQLSTATE", sqlState(second(other.Exec(t.Context(), "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"))), "57P01")
	ok(t, c.Conn().Close(t.Context())) // so that the release looks for a fault
	c.Release()
	equal(t, "counted as broken", p.Stats().ClosedBroken, 0)
}

func TestCallersQueueWhenTheServerIsFull(t *testing.T) {
	t.Parallel()
	p := open(t, newRole(t, 2).DSN("pool_max_conns=8", "pool_acquire_timeout=1m"), hairTrigger)
	release := hold(t, p, 2)
	go func() {
		defer release()
		for p.Stats().DialFailures < 3 && t.Context().Err() == nil {
			time.Sleep(ms)
		}
	}()
	together(16, func(int) {
		for range 5 {
			if err := exec(t.Context(), p, "select pg_sleep(0.001)"); err != nil {
				t.Error(err)
			}
		}
	})
	equal(t, "state", p.Stats().Circuit, wm.CircuitClosed)
}

func TestNotificationSurvivesPingsAndIdleness(t *testing.T) {
	for i, dsn := range []string{
		postgres.DSN("pool_heartbeat=10ms"), postgres.TLSDSN("pool_heartbeat=10ms"), postgres.SocketDSN("pool_keep_on_cancel=on"),
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			p, channel := open(t, dsn+"&pool_max_conns=1&pool_ping_timeout=1m"), fmt.Sprint("news", i)
			ok(t, exec(t.Context(), p, "listen "+channel))
			ok(t, postgres.Exec("notify "+channel+", 'first'"))
			ok(t, postgres.Exec("notify "+channel+", 'second'"))
			c := acquire(t, p)
			for _, want := range []string{"first", "second"} {
				n, err := c.Conn().WaitForNotification(within(t, patience))
				ok(t, err)
				equal(t, "payload", n.Payload, want)
			}
			is(t, second(c.Conn().WaitForNotification(within(t, 5*ms))), context.DeadlineExceeded)
			c.Release()
			ok(t, p.Ping(t.Context()))
			equal(t, "dials", p.Stat().NewConnsCount(), 1)
		})
	}
}

func TestNetworkConnectionKeepsItsType(t *testing.T) {
	t.Parallel()
	_, isTLS := acquire(t, open(t, postgres.TLSDSN())).Conn().PgConn().Conn().(*tls.Conn)
	equal(t, "is a *tls.Conn", isTLS, true)
}

func TestSlowNetworkLosesNoConnection(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1 pool_heartbeat=100ms pool_keep_on_cancel=on", hairTrigger)
		r.server.Set(fakepg.Behaviour{RoundTrip: 150 * ms})
		c := acquire(t, r.Pool)
		equal(t, "SQLSTATE", sqlState(second(c.Exec(within(t, 100*ms), fakepg.Read(time.Minute)))), "57014")
		c.Release()
		pass(time.Second)
		if beats := r.server.Counts().Pings; beats < 2 {
			t.Errorf("%d heartbeats in a second", beats)
		}
		ok(t, r.Ping(t.Context()))
		equal(t, "dials", r.Stat().NewConnsCount(), 1)
	})
}

func TestSessionsLeftReadOnlyAreReplacedTogether(t *testing.T) {
	for name, write := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := postgres.NewDatabase(t)
			ok(t, db.Exec("create table sink (n int)"))
			// The pool awaits a new session for a few times its fastest dial. That must outlast a loaded machine's.
			proxy := faultproxy.New(t, postgres.Addr())
			proxy.SetDialDelay(400 * ms)
			p := open(t, db.Via(proxy.Addr()).DSN("pool_max_conns=4", "pool_min_conns=4"))
			ok(t, p.Ready(t.Context()))
			proxy.SetDialDelay(0)
			for _, c := range p.AcquireAllIdle(t.Context()) {
				ok(t, second(c.Exec(t.Context(), "set default_transaction_read_only = on")))
				c.Release()
			}
			const insert = "insert into sink values (1) returning n"
			equal(t, "SQLSTATE", sqlState(write(t.Context(), p, insert)), "25006")
			ok(t, poll.Retry(patience, func() error {
				if dials := p.Stat().NewConnsCount(); dials < 8 {
					return fmt.Errorf("one refusal has replaced %d of the 4 sessions", dials-4)
				}
				return nil
			}))
			hold(t, p, 3)
			ok(t, write(t.Context(), p, insert))
			equal(t, "dials", p.Stat().NewConnsCount(), 8)
		})
	}
}

func TestReadOnlyTransactionCausesNoChurn(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_max_conns=1"))
	for range 5 {
		err := pgx.BeginTxFunc(t.Context(), p, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			return second(tx.Exec(t.Context(), "create table never (n int)"))
		})
		equal(t, "SQLSTATE", sqlState(err), "25006")
	}
	equal(t, "dials", p.Stat().NewConnsCount(), 1)
}

func TestReplicaPoolDoesNotChurnButADemotedOneMovesOn(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	ok(t, primary.Exec("create table sink (n int)"))
	standby := primary.NewStandby(t, testserver.Asynchronous)
	const insert = "insert into sink values (1)"

	replica := open(t, standby.DSN("pool_max_conns=1"))
	refuses := func(p *pgxpool.Pool, dialsAtOnce int64) {
		t.Helper()
		began := time.Now()
		for range 50 {
			equal(t, "SQLSTATE", sqlState(exec(t.Context(), p, insert)), "25006")
		}
		if dials, allowed := p.Stat().NewConnsCount(), dialsAtOnce+int64(time.Since(began)/time.Second); dials > allowed {
			t.Errorf("%d dials, want %d at most", dials, allowed)
		}
	}
	refuses(replica, 1)

	// A name that leads to the standby for a while, as during a failover.
	name := faultproxy.New(t, primary.Addr())
	p := open(t, primary.Via(name.Addr()).DSN("pool_max_conns=1"))
	ok(t, exec(t.Context(), p, insert))
	name.SetTarget(standby.Addr())
	p.Reset()
	refuses(p, 2+8) // The writable session allows eight tries without a pause.
	name.SetTarget(primary.Addr())
	eventually(t, "writes resume", func() bool { return exec(t.Context(), p, insert) == nil })
}

func TestServerNeverSeesMoreThanTheLimitUnderCancellation(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=3")
		var timedOut atomic.Int32
		together(12, func(i int) {
			for range 20 {
				if errors.Is(exec(within(t, time.Duration(5+i)*ms), r.Pool, "hang"), context.DeadlineExceeded) {
					timedOut.Add(1)
				}
			}
		})
		equal(t, "timed out", timedOut.Load(), 240)
		equal(t, "most sessions", r.server.Counts().PeakOpen, 3)
	})
}
