package pgxpool_test

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"net"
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
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A pipe is a pool of one connection on a database of its own, so that a test decides who shares a batch.
type pipe struct {
	*pgxpool.Pipelined
	t      *testing.T
	pool   *pgxpool.Pool
	db     testserver.Login
	writes fakepg.Writes
	dials  atomic.Int32 // cancel requests included
	delay  atomic.Int64 // of the next dial
}

func newPipe(t *testing.T, settings string, edits ...edit) *pipe {
	t.Parallel()
	return pipeOn(t, postgres.NewDatabase(t), settings, edits...)
}

func pipeOn(t *testing.T, db testserver.Login, settings string, edits ...edit) *pipe {
	p := &pipe{t: t, db: db}
	ok(t, db.Exec("create table t (n int unique deferrable initially deferred)"))
	p.pool = open(t, db.DSN(append(strings.Fields(settings), "pool_max_conns=1")...), append(edits, func(c *pgxpool.Config) {
		c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // it would count as a write
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			p.dials.Add(1)
			time.Sleep(time.Duration(p.delay.Swap(0)))
			return p.writes.Count(new(net.Dialer).DialContext(ctx, network, address))
		}
	})...)
	p.Pipelined = p.pool.Pipelined()
	fill(t, p.pool, 1)
	return p
}

// line queues the calls in order behind a held connection. release lets them go, and wait awaits them.
func (p *pipe) line(calls ...func()) (release, wait func()) {
	p.t.Helper()
	release = hold(p.t, p.pool, 1)
	var callers sync.WaitGroup
	for i, call := range calls {
		callers.Go(call)
		eventually(p.t, "a caller waits", func() bool { return p.pool.Stats().WaitingRequests == i+1 })
	}
	return release, callers.Wait
}

// together runs the calls as one batch, and returns the number of writes.
func (p *pipe) together(calls ...func()) int32 {
	p.t.Helper()
	release, wait := p.line(calls...)
	before := p.writes.Load()
	release()
	wait()
	return p.writes.Load() - before
}

const echoSQL = "select $1::int"

// echo is a call that must get its own number back.
func (p *pipe) echo(n int) func() {
	return func() {
		var got int
		if err := p.QueryRow(within(p.t, patience), echoSQL, n).Scan(&got); err != nil || got != n {
			p.t.Errorf("asked for %d, and got %d and %v", n, got, err)
		}
	}
}

// exec is a call that leaves its error in *err.
func (p *pipe) exec(ctx context.Context, err *error, sql string, args ...any) func() {
	return func() { _, *err = p.Exec(ctx, sql, args...) }
}

func (p *pipe) count(sql string) int {
	p.t.Helper()
	n, err := p.db.QueryInt("select count(*) from " + sql)
	ok(p.t, err)
	return n
}

// lock makes lockSQL wait until unlock.
func (p *pipe) lock() (unlock func()) {
	conn, err := pgx.Connect(p.t.Context(), p.db.DSN())
	ok(p.t, err)
	unlock = func() { _ = conn.Close(context.Background()) }
	p.t.Cleanup(unlock)
	_, err = conn.Exec(p.t.Context(), "select pg_advisory_lock(1)")
	ok(p.t, err)
	return unlock
}

const (
	lockSQL    = "select pg_advisory_xact_lock(1)"
	lockWaiter = "pg_stat_activity where datname = current_database() and wait_event = 'advisory'"
)

func (p *pipe) awaitLockWaiters(n int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(n, " statements wait for the lock"), func() bool { return p.count(lockWaiter) == n })
}

// A blob shows its size only once it is encoded, so unlike a large []byte it joins a batch.
type blob []byte

type valuer func() (driver.Value, error)

func (v valuer) Value() (driver.Value, error) { return v() }

func TestPipelinedCallersShareOneWriteAndCountAsWaiters(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe", "exec"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipe(t, "default_query_exec_mode="+mode)
			p.echo(0)()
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

	// After a Goexit the runner is gone. Its batch must still end, and say truly what was sent.
	var err error
	p.together(p.exec(t.Context(), &err, "insert into t values (1)"), func() {
		_, _ = p.Exec(t.Context(), echoSQL, valuer(func() (driver.Value, error) { runtime.Goexit(); return nil, nil }))
		t.Error("the caller outlived its Goexit")
	})
	if err == nil {
		equal(t, "rows", p.count("t"), 1)
	}
	p.echo(3)()
}

func TestPipelinedCallersLeaveWithoutHarmingOthers(t *testing.T) {
	for _, keep := range []string{"off", "on"} {
		t.Run("keep_on_cancel="+keep, func(t *testing.T) {
			p := newPipe(t, "pool_keep_on_cancel="+keep)
			unlock := p.lock()
			ctx, cancel := context.WithCancel(t.Context())
			left := make(chan error)
			leaver := func(sql string, args ...any) func() {
				return func() {
					_, err := p.Exec(ctx, sql, args...)
					left <- err
				}
			}
			// The large argument needs a write of its own, so the last call is not reached in time.
			untouched := valuer(func() (driver.Value, error) { t.Error("encoded after its caller left"); return 1, nil })
			p.exec(ctx, new(error), "insert into t values ($1)", 1)()
			var large error
			release, wait := p.line(leaver(lockSQL), p.echo(1),
				p.exec(t.Context(), &large, "select $1::bytea", make(blob, 1<<20)), leaver("insert into t values ($1)", untouched))
			release()
			p.awaitLockWaiters(1)
			cancel()
			first, second := <-left, <-left
			is(t, first, context.Canceled)
			is(t, second, context.Canceled)
			equal(t, "just one of the two is safe to retry", pgconn.SafeToRetry(first), !pgconn.SafeToRetry(second))
			time.Sleep(50 * ms) // long enough for a wrong cancel request to start
			unlock()
			wait()
			ok(t, large)
			equal(t, "dials and cancel requests", p.dials.Load(), 1)
			equal(t, "rows", p.count("t"), 1)
		})
	}
}

func TestPipelinedBatchIsCancelledOnceAllHaveLeft(t *testing.T) {
	for _, keep := range []string{"off", "on"} {
		t.Run("keep_on_cancel="+keep, func(t *testing.T) {
			p := newPipe(t, "pool_keep_on_cancel="+keep)
			p.lock()
			ctx, cancel := context.WithCancel(t.Context())
			var err error
			release, wait := p.line(p.echo(1), p.exec(ctx, &err, lockSQL))
			release()
			p.awaitLockWaiters(1)
			cancel()
			wait()
			is(t, err, context.Canceled)
			equal(t, "safe to retry", pgconn.SafeToRetry(err), false)
			p.awaitLockWaiters(0)
			p.echo(2)()
		})
	}
}

// A cancel request makes the server acknowledge a commit that no standby has.
func TestPipelinedNeverReportsAnUnreplicatedCommit(t *testing.T) {
	t.Parallel()
	server, _ := withAbsentStandby(t)
	p := pipeOn(t, server.Login, "pool_keep_on_cancel=on synchronous_commit=on application_name=piped")
	watcher := open(t, server.DSN())
	cancelOnceWaiting(t, watcher, "piped", func(ctx context.Context) error {
		_, err := p.Exec(ctx, insert)
		return err
	})

	first, leave := context.WithCancel(t.Context())
	second, leaveToo := context.WithCancel(t.Context())
	var err [2]error
	release, wait := p.line(p.exec(first, &err[0], insert), p.exec(second, &err[1], insert))
	release()
	eventually(t, "the commit waits", func() bool { return p.count("pg_stat_activity where wait_event = 'SyncRep'") == 1 })
	leave()
	time.Sleep(50 * ms) // long enough for a wrong cancel request to start
	equal(t, "commits that anyone can see", p.count("ledger"), 1)
	leaveToo()
	wait()
	is(t, err[0], context.Canceled)
	is(t, err[1], context.Canceled)
}

func TestPipelinedFollowersOfALostConnectionAreInDoubt(t *testing.T) {
	p := newPipe(t, "")
	var err [4]error
	ctx := t.Context()
	p.exec(ctx, &err[3], "select $1::bytea", nil)()
	p.together(
		p.exec(ctx, &err[0], "insert into t values (1)"),
		p.exec(ctx, &err[1], "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"),
		p.exec(ctx, &err[2], "insert into t values (2)"),
		p.exec(ctx, &err[3], "select $1::bytea", make(blob, 1<<20)))
	ok(t, err[0])
	equal(t, "the culprit's error", sqlState(err[1]), "57P01")
	is(t, err[2], pgconn.ErrConnClosed)
	equal(t, "a follower has a server's error", errors.As(err[2], new(*pgconn.PgError)), false)
	equal(t, "what was written is safe to retry", pgconn.SafeToRetry(err[1]) || pgconn.SafeToRetry(err[2]), false)
	equal(t, "what was not is safe to retry", pgconn.SafeToRetry(err[3]), true)
	p.echo(1)()
}

func TestPipelinedRowsHoldNoConnectionAndAreBounded(t *testing.T) {
	p := newPipe(t, "")
	const megabytes = "select repeat('x', 1 << 20) from generate_series(1, $1::int)"
	unread, err := p.Query(t.Context(), "select generate_series(1, 3)")
	ok(t, err)
	large := func(n int, want error) func() {
		return func() {
			rows, _ := p.Query(t.Context(), megabytes, n)
			_, err := pgx.CollectRows(rows, pgx.RowTo[string])
			is(t, err, want)
			equal(t, "safe to retry", pgconn.SafeToRetry(err), false)
		}
	}
	p.together(large(16, pgxpool.ErrResultTooLarge), p.echo(1), large(15, nil), func() {
		ok(t, p.QueryRow(t.Context(), megabytes, 17).Scan(nil))
	})
	got, err := pgx.CollectRows(unread, pgx.RowTo[int])
	ok(t, err)
	equal(t, "rows read late", fmt.Sprint(got), "[1 2 3]")

	fresh, _ := p.Query(t.Context(), "select 9")
	defer fresh.Close()
	if unread.Next() || unread.RawValues() != nil || unread.Scan(new(int)) == nil {
		t.Error("closed rows show a later result")
	}
}

// The server would stop reading while its reply lay unread, and pgconn would then buffer all of that.
func TestPipelinedLargeWritesDoNotWaitOnLargeReplies(t *testing.T) {
	p := newPipe(t, "")
	argument := bytes.Repeat([]byte("x"), 4<<20)
	mirror := func() {
		var got []byte
		if err := p.QueryRow(within(t, patience), "select $1::bytea", blob(argument)).Scan(&got); err != nil || !bytes.Equal(got, argument) {
			t.Errorf("got %d bytes and %v", len(got), err)
		}
	}
	mirror()
	equal(t, "writes", p.together(mirror, mirror, mirror), 3)
}

func TestPipelinedRunsDoubtfulStatementsAlone(t *testing.T) {
	p := newPipe(t, "", func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Prepare(ctx, "insert nothing", "begin")
			return err
		}
	})
	for i, sql := range []string{"begin", "/* */ START TRANSACTION", "select 1; begin", "insert nothing"} {
		var err [2]error
		p.together(p.echo(1), p.exec(t.Context(), &err[0], sql), p.exec(t.Context(), &err[1], "insert into t values ($1)", i))
		ok(t, errors.Join(err[:]...))
		equal(t, "rows after "+sql, p.count("t"), i+1)
	}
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
		"simple, by BeforeConnect": func(c *pgxpool.Config) {
			c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
				c.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log lockedLog
			p := newPipe(t, "", e, func(c *pgxpool.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
			p.echo(0)()
			equal(t, "writes", p.together(p.echo(1), p.echo(2), p.echo(3)), 3)
			equal(t, "warnings", log.count("not pipelined"), 1)
		})
	}
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lockedLog) count(s string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), s)
}

func TestPipelinedUsesPgxsStatementCache(t *testing.T) {
	p := newPipe(t, "statement_cache_capacity=2")
	var err [4]error
	other := func(i int) func() { return p.exec(t.Context(), &err[i], fmt.Sprint("select $1::int + ", i), 1) }
	p.together(p.echo(1), other(0), other(1), other(2), p.echo(2), other(3))
	ok(t, errors.Join(err[:]...))
	var prepared int
	ok(t, p.QueryRow(t.Context(), "select count(*) from pg_prepared_statements").Scan(&prepared))
	equal(t, "statements on the server: those cached, and this one", prepared, 3)

	p.echo(3)()
	ok(t, p.pool.AcquireFunc(t.Context(), func(c *pgxpool.Conn) error { return c.Conn().DeallocateAll(t.Context()) }))
	p.echo(4)()
}
