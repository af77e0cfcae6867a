package pgxpool_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

type storyKey struct{}

// A storyTracer tells each caller what it saw under that caller's context.
type storyTracer struct{}

func tell(ctx context.Context, event ...any) {
	if story, ok := ctx.Value(storyKey{}).(*strings.Builder); ok {
		fmt.Fprintln(story, event...)
	}
}

func (storyTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, d pgx.TraceQueryStartData) context.Context {
	tell(ctx, "start", d.SQL, d.Args)
	switch {
	case strings.HasSuffix(d.SQL, "-- panic"):
		panic("in the tracer")
	case strings.HasSuffix(d.SQL, "-- limit"):
		limited, cancel := context.WithTimeout(ctx, 100*ms)
		context.AfterFunc(limited, cancel)
		return limited
	}
	return ctx
}

func (storyTracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, d pgx.TraceQueryEndData) {
	tell(ctx, "end", d.CommandTag, d.Err)
}

func (storyTracer) TracePrepareStart(ctx context.Context, _ *pgx.Conn, d pgx.TracePrepareStartData) context.Context {
	tell(ctx, "prepare", d.Name)
	return ctx
}

func (storyTracer) TracePrepareEnd(ctx context.Context, _ *pgx.Conn, d pgx.TracePrepareEndData) {
	tell(ctx, "prepared", d.Err)
}

func (storyTracer) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	tell(ctx, "acquire")
	return ctx
}

func (storyTracer) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, d pgxpool.TraceAcquireEndData) {
	tell(ctx, "acquired", d.Conn != nil, d.Err)
}

func withStories(c *pgxpool.Config) { c.ConnConfig.Tracer = storyTracer{} }

func TestPipelinedTracersSeeWhatTheySeeOnThePool(t *testing.T) {
	p := newPipe(t, "", withStories)
	statements := []string{"select @n::int", "select 'text', @n::int", "select 1 / (@n - 1)", "select nonsense(@n)", "select @n::int -- panic"}
	calls := func(queryRow func(context.Context, string, ...any) pgx.Row) (stories []strings.Builder, calls []func()) {
		stories = make([]strings.Builder, len(statements))
		for i, sql := range statements {
			calls = append(calls, func() {
				ctx := context.WithValue(t.Context(), storyKey{}, &stories[i])
				defer func() { tell(ctx, "recovered", recover()) }()
				_ = queryRow(ctx, sql, pgx.NamedArgs{"n": 1}).Scan(new(int))
			})
		}
		return stories, calls
	}
	want, alone := calls(p.pool.QueryRow)
	p.together(alone...)
	p.pool.Reset()
	got, shared := calls(p.QueryRow)
	p.together(shared...)
	for i, sql := range statements {
		equal(t, sql, got[i].String(), want[i].String())
	}
}

func TestPipelinedCallObeysItsTracersDeadline(t *testing.T) {
	p := newPipe(t, "", withStories)
	unlock := p.lock()
	var patient, limited error
	p.together(p.exec(t.Context(), &patient, lockSQL), func() {
		defer unlock()
		_, limited = p.Exec(t.Context(), "select 1 -- limit")
	})
	ok(t, patient)
	is(t, limited, context.DeadlineExceeded)
	equal(t, "pgconn.Timeout", pgconn.Timeout(limited), true)
}

func TestPipelinedWithTracelog(t *testing.T) {
	var log lockedLog
	p := newPipe(t, "", func(c *pgxpool.Config) {
		logger := slog.New(slog.NewTextHandler(&log, nil))
		c.ConnConfig.Tracer = &tracelog.TraceLog{LogLevel: tracelog.LogLevelDebug, Logger: tracelog.LoggerFunc(
			func(_ context.Context, _ tracelog.LogLevel, message string, data map[string]any) {
				logger.Info(message, "args", data["args"])
			})}
	})
	p.together(p.echo(1), p.echo(2), p.echo(3))
	for n := 1; n <= 3; n++ {
		equal(t, "lines of a query", log.count(fmt.Sprintf("msg=Query args=[%d]", n)), 1)
	}
	equal(t, "releases", log.count("msg=Release"), log.count("msg=Acquire"))
}
