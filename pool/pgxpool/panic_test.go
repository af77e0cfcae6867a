package pgxpool_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// noisySQL is echoSQL with a name so long that the server sends a notice as it prepares the statement.
var noisySQL = echoSQL + " as " + strings.Repeat("x", 64)

// noisyExec has no arguments, so an Exec of it can share a connection without being prepared.
var noisyExec = "select 1 as " + strings.Repeat("x", 64)

func atEachNotice(hook func()) edit {
	return func(c *pgxpool.Config) { c.ConnConfig.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { hook() } }
}

func logTo(log *lockedLog) edit {
	return func(c *pgxpool.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) }
}

// pgconn calls the connection idle after such a panic, although the rest of the reply is unread.
func TestAPanicInMidReplyCostsTheConnection(t *testing.T) {
	for sql, hook := range map[string]edit{
		noisySQL: atEachNotice(func() { panic("in OnNotice") }),
		"select nonsense($1)": func(c *pgxpool.Config) {
			c.ConnConfig.OnPgError = func(*pgconn.PgConn, *pgconn.PgError) bool { panic("in OnPgError") }
		},
	} {
		p := pipeOn(t, postgres.NewDatabase(t), "", hook)
		before := pid(t, p.pool)
		panics(t, func() { _ = p.pool.QueryRow(t.Context(), sql, 1).Scan(new(int)) })
		equal(t, "it is lent again", pid(t, p.pool) == before, false)
	}
}

func TestPipelinedPanicInMidReplyLeavesThoseBehindInDoubt(t *testing.T) {
	p := newPipe(t, "", atEachNotice(func() { panic("in OnNotice") }))
	var ahead, behind error
	p.together(
		p.exec(t.Context(), &ahead, "insert into t values (1)"),
		func() { panics(t, func() { _, _ = p.Exec(t.Context(), noisyExec) }) },
		p.exec(t.Context(), &behind, "insert into t values (2)"))
	ok(t, ahead)
	mentions(t, behind, "a shared connection failed")
	equal(t, "safe to retry", pgconn.SafeToRetry(behind), false)
	p.echo(1)()
}

func TestPipelinedSurvivesAPanicInTheProbe(t *testing.T) {
	for name, end := range map[string]func(){"panic": func() { panic("in OnNotice") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			var (
				armed atomic.Bool
				log   lockedLog
			)
			// With these settings every statement gives a notice.
			p := newPipe(t, "debug_print_parse=on client_min_messages=log", logTo(&log), atEachNotice(func() {
				if armed.Swap(false) {
					end()
				}
			}))
			p.echo(0)()
			armed.Store(true)
			p.together(p.echo(1), p.echo(2))
			equal(t, "the hook is yet to run", armed.Load(), false)
			eventually(t, "it is logged", func() bool { return log.count("level=ERROR") == 1 })
		})
	}
}

func TestPipelinedLogsAPanicThatReachesNoCaller(t *testing.T) {
	t.Run("in an observer", func(t *testing.T) {
		var log lockedLog
		p := newPipe(t, "", logTo(&log))
		release, wait := p.line(p.echo(1), p.echo(2))
		stop := p.pool.Observe(pool.Observer{Released: func(time.Duration) { panic("in the observer") }})
		release()
		wait()
		eventually(t, "it is logged", func() bool { return log.count("in the observer") == 1 })
		stop()
		p.echo(3)()
	})
	t.Run("after its caller has left", func(t *testing.T) {
		var log lockedLog
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan struct{})
		p := newPipe(t, "", logTo(&log), atEachNotice(func() {
			cancel()
			<-left
			panic("in OnNotice")
		}))
		p.SetLimit(time.Second) // The caller leaves after twice that.
		p.together(func() {
			defer close(left)
			is(t, second(p.Exec(ctx, noisyExec)), context.Canceled)
		}, func() { _, _ = p.Exec(t.Context(), "select 1") })
		eventually(t, "it is logged", func() bool { return log.count("in OnNotice") == 1 })
	})
}

type panicAtAcquireEnd struct{ storyTracer }

func (panicAtAcquireEnd) TraceAcquireEnd(context.Context, *pgxpool.Pool, pgxpool.TraceAcquireEndData) {
	panic("in the tracer")
}

func TestAPanicAtTheEndOfAnAcquiresTraceLosesNoConnection(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "", func(c *pgxpool.Config) { c.ConnConfig.Tracer = panicAtAcquireEnd{} })
		panics(t, func() { _, _ = r.Acquire(t.Context()) })
		equal(t, "connections out", r.Stat().AcquiredConns(), 0)
	})
}
