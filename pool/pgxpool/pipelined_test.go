package pgxpool_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestPipelinedCallersShareOneWriteAndCountAsWaiters(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe", "exec"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipe(t, "default_query_exec_mode="+mode)
			p.warmUp()
			var observed atomic.Int32
			defer p.pool.Observe(pool.Observer{Acquired: func(time.Duration) { observed.Add(1) }})()
			before := p.pool.Stats()
			named := func() {
				var got int
				ok(t, p.QueryRow(t.Context(), "select @n::int", pgx.NamedArgs{"n": 4}).Scan(&got))
				equal(t, "named argument", got, 4)
			}
			equal(t, "writes", p.together(p.echo(1), p.echo(2), p.echo(3), named), 1)
			after := p.pool.Stats()
			equal(t, "waits", after.Waits-before.Waits, 4)
			equal(t, "acquires, with the test's own", after.Acquires-before.Acquires, 5)
			equal(t, "shared", after.SharedStatements-before.SharedStatements, 4)
			equal(t, "alone", after.LoneStatements-before.LoneStatements, 0)
			equal(t, "observed acquires", observed.Load(), 5)
		})
	}
}

func TestPipelinedStatementsTakeTurnsWithAcquire(t *testing.T) {
	p := newPipe(t, "")
	var err [3]error
	seen := -1
	borrow := func() { ok(t, p.pool.QueryRow(t.Context(), "select count(*) from t").Scan(&seen)) }
	p.together(p.exec(t.Context(), &err[0], "insert into t values (0)"), p.exec(t.Context(), &err[1], "insert into t values (1)"),
		borrow, p.exec(t.Context(), &err[2], "insert into t values (2)"))
	ok(t, errors.Join(err[:]...))
	equal(t, "rows before the borrower's turn", seen, 2)
}

func TestPipelinedStatementsObeyTheQueuesBoundAndClose(t *testing.T) {
	p := newPipe(t, "pool_max_waiters=2")
	var err [3]error
	release, wait := p.line(p.exec(t.Context(), &err[0], "select 1"), p.exec(t.Context(), &err[1], "select 1"))
	p.exec(t.Context(), &err[2], "select 1")()
	is(t, err[2], pool.ErrQueueFull)
	go p.pool.Close()
	wait()
	release()
	is(t, err[0], pool.ErrClosed)
	is(t, err[1], pool.ErrClosed)
}

func TestPipelinedStatementFromAfterAResetGetsANewConnection(t *testing.T) {
	p := newPipe(t, "")
	var (
		old, got uint32
		late     sync.WaitGroup
		once     sync.Once
	)
	old = pid(t, p.pool)
	release, wait := p.line(p.echo(1))
	// The observer runs when the leader has its connection, but has yet to take anyone along.
	defer p.pool.Observe(pool.Observer{Acquired: func(time.Duration) {
		once.Do(func() {
			p.pool.Reset()
			late.Go(func() { ok(t, p.QueryRow(t.Context(), "select pg_backend_pid()").Scan(&got)) })
			eventually(t, "a caller waits", func() bool { return p.pool.Stats().WaitingRequests == 1 })
		})
	}})()
	release()
	wait()
	late.Wait()
	equal(t, "it ran on the old connection", got == old, false)
}

// A channel that was made in one bubble must not be used in another, so pools can share none.
func TestPipelinedWorksInOneSynctestBubbleAfterAnother(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			ok(t, second(newRig(t, "").Pipelined().Exec(t.Context(), fakepg.Read(0))))
		})
	}
}

func TestPipelinedStatementsFailAlone(t *testing.T) {
	p := newPipe(t, "")
	var err [6]error
	ctx := t.Context()
	p.warmUp()
	p.prepare("insert into t values ($1)", 1)
	p.prepare("select 1 / $1", 1)
	p.together(
		p.exec(ctx, &err[0], "insert into t values ($1)", 1),
		p.exec(ctx, &err[1], "insert into t values ($1)", 1),
		p.exec(ctx, &err[2], "select nonsense($1)", 1),
		p.exec(ctx, &err[3], "select 1 / $1", 0),
		p.exec(ctx, &err[4], "insert into t values ($1)", struct{}{}),
		p.echo(7),
		p.exec(ctx, &err[5], "insert into t values ($1)", 2))
	ok(t, errors.Join(err[0], err[5]))
	equal(t, "at the commit", sqlState(err[1]), "23505")
	equal(t, "in preparing", sqlState(err[2]), "42883")
	equal(t, "in running", sqlState(err[3]), "22012")
	mentions(t, err[4], "failed to encode")
	equal(t, "rows", p.count("t"), 2)
	equal(t, "dials", p.dials.Load(), 1)
}

func TestPipelinedFailedCommitHasThePoolsTag(t *testing.T) {
	p, ctx := newPipe(t, ""), t.Context()
	ok(t, p.db.Exec(`create function die() returns trigger language plpgsql as
			'begin perform pg_terminate_backend(pg_backend_pid()), pg_sleep(60); end';
		create constraint trigger die after insert on t initially deferred for each row when (new.n = 2) execute function die()`))
	for sql, args := range map[string][]any{
		"insert into t values (1), (1)":  nil,
		"insert into t values (1), ($1)": {1},
		"insert into t values ($1)":      {2},
	} {
		want, wantErr := p.pool.Exec(ctx, sql, args...)
		got, err := p.Exec(ctx, sql, args...)
		equal(t, sql, got.String()+sqlState(err), want.String()+sqlState(wantErr))
	}
	equal(t, "rows", p.count("t"), 0)
}

func TestPipelinedPanicsReachTheirOwnCallers(t *testing.T) {
	p := newPipe(t, "")
	encoder := func() {
		defer func() { equal(t, "panic", recover(), any("mine")) }()
		_, _ = p.Exec(t.Context(), echoSQL, valuer(func() (driver.Value, error) { panic("mine") }))
	}
	p.together(encoder, p.echo(1), encoder, p.echo(2))
	encoder()
	equal(t, "dials", p.dials.Load(), 1)

	// After a Goexit the runner is gone, but nothing has been sent.
	var err error
	p.together(p.exec(t.Context(), &err, "insert into t values (1)"), func() {
		_, _ = p.Exec(t.Context(), echoSQL, valuer(func() (driver.Value, error) { runtime.Goexit(); return nil, nil }))
		t.Error("the caller outlived its Goexit")
	})
	ok(t, err)
	equal(t, "rows", p.count("t"), 1)
	p.echo(3)()
}

func TestPipelinedFollowersOfALostConnectionAreInDoubt(t *testing.T) {
	p, ctx := newPipe(t, ""), t.Context()
	var err [3]error
	p.together(
		p.exec(ctx, &err[0], "insert into t values (1)"),
		p.exec(ctx, &err[1], "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"),
		p.exec(ctx, &err[2], "insert into t values (2)"))
	ok(t, err[0])
	equal(t, "the culprit's error", sqlState(err[1]), "57P01")
	is(t, err[2], pgconn.ErrConnClosed)
	equal(t, "a follower has a server's error", errors.As(err[2], new(*pgconn.PgError)), false)
	equal(t, "safe to retry", pgconn.SafeToRetry(err[1]) || pgconn.SafeToRetry(err[2]), false)
	p.echo(1)()
}

func TestPipelinedSkippedStatementsKeepTheirPlaceInLine(t *testing.T) {
	p, ctx := newPipe(t, "pool_max_waiters=6"), t.Context()
	ok(t, p.db.Exec("create table turns (turn serial, n int)"))
	var err [6]error
	insert := func(n int) func() { return p.exec(ctx, &err[n], fmt.Sprintf("insert into turns (n) values (%d)", n)) }
	borrow := func() { _, err[5] = p.pool.Exec(ctx, "insert into turns (n) values (5)") }
	p.together(insert(0), p.exec(ctx, &err[1], "select 1 / 0"), insert(2), insert(3), insert(4), borrow)
	ok(t, errors.Join(err[0], err[2], err[3], err[4], err[5]))
	equal(t, "the error", sqlState(err[1]), "22012")
	var order string
	ok(t, p.pool.QueryRow(ctx, "select array_agg(n order by turn)::text from turns").Scan(&order))
	equal(t, "order", order, "{0,2,3,4,5}")
	equal(t, "shared", p.pool.Stats().SharedStatements, 5)
}

func TestPipelinedRunsDoubtfulStatementsAlone(t *testing.T) {
	p := newPipe(t, "", func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Prepare(ctx, "insert nothing", "begin")
			return errors.Join(err, second(conn.Prepare(ctx, "select user", "select 'by name'")))
		}
	})
	for i, sql := range []string{"begin", "/* */ START TRANSACTION", "select 1; begin", "insert nothing"} {
		var err [2]error
		p.together(p.echo(1), p.exec(t.Context(), &err[0], sql), p.exec(t.Context(), &err[1], "insert into t values ($1)", i))
		ok(t, errors.Join(err[:]...))
		equal(t, "rows after "+sql, p.count("t"), i+1)
	}
	byName := func() {
		var got string
		ok(t, p.QueryRow(t.Context(), "select user").Scan(&got))
		equal(t, "a name that is also a statement", got, "by name")
	}
	p.together(byName, byName)
}

func TestPipelinedSharesNothingUnderHooksOrOtherModes(t *testing.T) {
	yes := func(context.Context, *pgx.Conn) bool { return true }
	for name, e := range map[string]edit{
		"PrepareConn": func(c *pgxpool.Config) {
			c.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) { return true, nil }
		},
		"BeforeAcquire": func(c *pgxpool.Config) { c.BeforeAcquire = yes },
		"AfterRelease":  func(c *pgxpool.Config) { c.AfterRelease = func(*pgx.Conn) bool { return true } },
		"simple":        func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol },
		"describe_exec": func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec },
		"simple, by BeforeConnect": func(c *pgxpool.Config) {
			c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
				c.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log lockedLog
			p := newPipe(t, "", e, logTo(&log))
			p.echo(0)()
			p.together(p.echo(1), p.echo(2), p.echo(3))
			equal(t, "statements that ran alone", p.pool.Stats().LoneStatements, 4)
			equal(t, "warnings", log.count("not pipelined"), 1)
		})
	}
}

func TestPipelinedSharesNothingOnAServerThatRefusesTheChain(t *testing.T) {
	t.Parallel()
	db, role := postgres.NewDatabase(t), newRole(t, -1)
	ok(t, db.Exec("revoke execute on function set_config from public"))
	role.Database = db.Database
	var log lockedLog
	refused := open(t, role.DSN("pool_max_conns=1"), logTo(&log))
	p := &pipe{t: t, pool: refused, Pipelined: refused.Pipelined()}
	for range 2 {
		p.together(p.echo(1), p.echo(2), p.echo(3))
	}
	equal(t, "shared", refused.Stats().SharedStatements, 0)
	equal(t, "warnings", log.count("refuses a chain"), 1)
}

func TestPipelinedSharesNothingThroughAProxyThatAnswersOutOfOrder(t *testing.T) {
	const closed, parsed = "3\x00\x00\x00\x04", "1\x00\x00\x00\x04"
	var log lockedLog
	p := newPipe(t, "", logTo(&log), replacingReplies(strings.NewReplacer(closed+parsed, parsed+closed)))
	p.warmUp()
	session := pid(t, p.pool)
	p.warmUp()
	equal(t, "the session", pid(t, p.pool), session)
	equal(t, "warnings", log.count("refuses a chain"), 1)
}

func TestPipelinedKeepsAsManyStatementsAsPgxWould(t *testing.T) {
	p := newPipe(t, "statement_cache_capacity=2")
	var err [4]error
	other := func(i int) func() { return p.exec(t.Context(), &err[i], fmt.Sprint("select $1::int + ", i), 1) }
	p.together(p.echo(1), other(0), other(1), other(2), p.echo(2), other(3))
	ok(t, errors.Join(err[:]...))
	var prepared int
	ok(t, p.QueryRow(t.Context(), "select count(*) from pg_prepared_statements where name !~ 'link'").Scan(&prepared))
	equal(t, "statements on the server: those cached, and this one", prepared, 3)
}

func TestPipelinedPreparesAgainWhatTheSessionHasLost(t *testing.T) {
	p := newPipe(t, "")
	deallocateAll := func(c *pgxpool.Conn) error { return c.Conn().DeallocateAll(t.Context()) }
	p.warmUp()
	ok(t, p.pool.AcquireFunc(t.Context(), deallocateAll))
	p.echo(1)()
	p.warmUp()
	ok(t, exec(t.Context(), p.pool, "discard all"))
	p.warmUp() // It finds the loss, and its calls run alone.
	p.warmUp()
	equal(t, "writes afterwards", p.together(p.echo(1), p.echo(2)), 1)
	equal(t, "dials", p.dials.Load(), 1)
}
