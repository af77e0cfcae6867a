package pgxpool_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const stallFunction = `create function stall() returns int language plpgsql as
	$$begin raise notice 'begun'; perform pg_sleep(60); return 1; end$$`

var execModes = []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}

// openKeeping returns a pool with pool_keep_on_cancel and one connection, which is open. On
// loopback a cancel request would get about 200 ms, and a loaded machine can take longer.
func openKeeping(t *testing.T, dsn string, edits ...edit) *pgxpool.Pool {
	t.Helper()
	p := open(t, dsn+"&pool_max_conns=1&pool_keep_on_cancel=on", edits...)
	c := acquire(t, p)
	c.AwaitCancelsPatiently()
	c.Release()
	return p
}

// onNotice returns a context that is cancelled when the server says that it has begun.
func onNotice(t *testing.T) (next func() context.Context, e edit) {
	var cancel context.CancelFunc
	next = func() (ctx context.Context) {
		ctx, cancel = context.WithCancel(t.Context())
		return ctx
	}
	return next, func(c *pgxpool.Config) { c.ConnConfig.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { cancel() } }
}

func TestKeepOnCancelKeepsTheConnectionAndMatchesBothErrors(t *testing.T) {
	t.Parallel()
	db := postgres.NewDatabase(t)
	ok(t, db.Exec(stallFunction+"; create table sink (n int, stalled int default stall())"))
	dsns := map[string]string{"TLS": postgres.TLSDSN("dbname=" + db.Database), "socket": postgres.SocketDSN("dbname=" + db.Database)}
	for _, mode := range execModes {
		dsns[mode] = db.DSN("default_query_exec_mode=" + mode)
	}
	for variant, dsn := range dsns {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			next, cancelOnNotice := onNotice(t)
			p := openKeeping(t, dsn, cancelOnNotice)
			for name, call := range calls {
				check := func(on string, q querier) {
					err := call(next(), q, "select stall()")
					is(t, err, context.Canceled)
					equal(t, name+" on "+on, sqlState(err), "57014")
				}
				check("the pool", p)
				c := acquire(t, p)
				check("a Conn", c)
				if name != "Begin" { // pgx's own Rollback gives up with the context.
					equal(t, name+" on the bare connection", sqlState(call(next(), c.Conn(), "select stall()")), "57014")
				}
				c.Release()
				tx, err := p.Begin(t.Context())
				ok(t, err)
				check("a Tx", tx)
				ok(t, tx.Rollback(t.Context()))
				equal(t, "dials after "+name, p.Stat().NewConnsCount(), 1)
			}
		})
	}
}

func TestStatementTimeoutIsNotTakenForACancellation(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_keep_on_cancel=on", "statement_timeout=100"))
	err := exec(within(t, patience), p, "select pg_sleep(60)")
	_, bare := err.(*pgconn.PgError) //nolint:errorlint // it must not be wrapped
	equal(t, "is the server's error as it came", bare, true)
}

func TestNoCancelReachesAnotherQuery(t *testing.T) {
	t.Parallel()
	db := postgres.NewDatabase(t)
	for name, dsn := range map[string]string{"direct": db.DSN(), "PgBouncer": db.NewPgBouncer(t, 2).DSN("default_query_exec_mode=exec")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t, dsn+"&pool_max_conns=3&pool_keep_on_cancel=on")
			var cancelled atomic.Int32
			together(3, func(int) {
				for i := 0; i < 60 || cancelled.Load() == 0 && i < 5000; i++ {
					// The deadline falls round the query's end, where a cancel is most likely to come late.
					if sqlState(exec(within(t, time.Duration(500+i%20*200)*time.Microsecond), p, "select pg_sleep(0.003)")) == "57014" {
						cancelled.Add(1)
					}
					if err := exec(t.Context(), p, "select pg_sleep(0.002)"); err != nil {
						t.Error(err)
					}
				}
			})
			if cancelled.Load() == 0 {
				t.Error("no query was cancelled")
			}
		})
	}
}

func TestConnectionIsNotReusedWhileACancelMayArrive(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_keep_on_cancel=on")
		r.server.Set(fakepg.Behaviour{DeafToCancels: true, PingTime: 20 * ms})
		first := pid(t, r.Pool)
		c := acquire(t, r.Pool)
		ok(t, c.Ping(within(t, 10*ms))) // the answer beats the cancel request
		if c.Ping(t.Context()) == nil {
			t.Error("the holder could send another query")
		}
		c.Release()
		ok(t, r.Ping(within(t, 10*ms)))
		if next := pid(t, r.Pool); next != first+2 {
			t.Errorf("got session %d after %d", next, first)
		}
	})
}

func TestQueryThatIgnoresCancelsEndsSoonAfterItsDeadline(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_keep_on_cancel=on")
		began := time.Now()
		is(t, exec(within(t, time.Second), r.Pool, "hang"), context.DeadlineExceeded)
		if took := time.Since(began); took > 1250*ms {
			t.Errorf("took %v", took)
		}
		if cancels := r.server.Counts().Cancels; cancels < 2 {
			t.Errorf("%d cancel requests: one that overtook its query would be lost", cancels)
		}
		equal(t, "idle", r.Stat().IdleConns(), 0)
	})
}

func TestAQueryThatCannotBeCancelledEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]struct{ atLogin, later fakepg.Behaviour }{
		"no cancel key":     {atLogin: fakepg.Behaviour{NoCancelKey: true}},
		"dials are refused": {later: fakepg.Behaviour{DialErr: fakepg.ErrRefused}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_keep_on_cancel=on")
				r.server.Set(server.atLogin)
				fill(t, r.Pool, 1)
				r.server.Set(server.later)
				began := time.Now()
				err := exec(within(t, time.Second), r.Pool, fakepg.Read(2*time.Second))
				is(t, err, context.DeadlineExceeded)
				equal(t, "pgconn.Timeout", pgconn.Timeout(err), true)
				equal(t, "time", time.Since(began), time.Second)
			})
		})
	}
}

func TestKeepOnCancelLeavesAWaitForANotificationAlone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_keep_on_cancel=on")
		c := acquire(t, r.Pool)
		ok(t, second(c.Exec(t.Context(), "listen news")))
		began := time.Now()
		is(t, second(c.Conn().WaitForNotification(within(t, time.Second))), context.DeadlineExceeded)
		equal(t, "wait", time.Since(began), time.Second)
		equal(t, "cancel requests", r.server.Counts().Cancels, 0)
		ok(t, c.Ping(t.Context()))
	})
}

func TestKeepOnCancelAlsoCoversBatchResultsAndCommit(t *testing.T) {
	t.Parallel()
	db := postgres.NewDatabase(t)
	ok(t, db.Exec(stallFunction+`;
		create function stall_commit() returns trigger language plpgsql as $$begin perform stall(); return null; end$$;
		create table late (n int);
		create constraint trigger late after insert on late initially deferred for each row execute function stall_commit()`))
	next, cancelOnNotice := onNotice(t)
	p := openKeeping(t, db.DSN(), cancelOnNotice)
	check := func(what string, err error) {
		is(t, err, context.Canceled)
		equal(t, what, sqlState(err), "57014")
	}
	for name, read := range map[string]func(pgx.BatchResults) error{
		"Exec":     func(b pgx.BatchResults) error { return second(b.Exec()) },
		"QueryRow": func(b pgx.BatchResults) error { return b.QueryRow().Scan(nil) },
		"Query": func(b pgx.BatchResults) error {
			rows, _ := b.Query()
			return second(pgx.CollectRows(rows, pgx.RowTo[int]))
		},
	} {
		results := p.SendBatch(next(), batchOf("select stall()"))
		check(name, read(results))
		check("Close after "+name, results.Close())
	}

	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{})
	b.Queue("insert into late values (1)")
	results := p.SendBatch(t.Context(), &b)
	ok(t, results.Close())
	ok(t, second(results.Tx().Prepare(t.Context(), "unused", "select 1")))
	check("Commit", results.Tx().Commit(next()))
	equal(t, "dials", p.Stat().NewConnsCount(), 1)
	equal(t, "idle", p.Stat().IdleConns(), 1)
}

func TestContextThatEndsBetweenCallsKeepsTheConnection(t *testing.T) {
	t.Parallel()
	for _, mode := range execModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := openKeeping(t, postgres.DSN("default_query_exec_mode="+mode))
			ok(t, exec(t.Context(), p, "create temp table mine (n int)"))
			ctx, cancel := context.WithCancel(t.Context())
			results := p.SendBatch(ctx, batchOf("select pg_sleep(60)"))
			cancel()
			is(t, results.Close(), context.Canceled)

			c := acquire(t, p)
			is(t, second(c.Begin(ctx)), context.Canceled)
			tx, err := c.Begin(t.Context())
			ok(t, err)
			ok(t, second(tx.Exec(t.Context(), "insert into mine values (1)")))
			is(t, tx.Commit(ctx), context.Canceled)
			is(t, tx.Commit(ctx), pgx.ErrTxClosed)
			c.Release()
			is(t, p.QueryRow(t.Context(), "select from mine").Scan(), pgx.ErrNoRows)
		})
	}
}
