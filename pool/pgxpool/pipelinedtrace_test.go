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
	tell(ctx, "prepare", d.SQL)
	return ctx
}

func (storyTracer) TracePrepareEnd(ctx context.Context, _ *pgx.Conn, d pgx.TracePrepareEndData) {
	tell(ctx, "prepared", d.Err)
}

func (storyTracer) TraceBatchStart(ctx context.Context, _ *pgx.Conn, d pgx.TraceBatchStartData) context.Context {
	tell(ctx, "batch", d.Batch.Len())
	return ctx
}

func (storyTracer) TraceBatchQuery(ctx context.Context, _ *pgx.Conn, d pgx.TraceBatchQueryData) {
	tell(ctx, "query", d.SQL, d.Args, d.CommandTag, d.Err, d.ReadStartTime.IsZero())
}

func (storyTracer) TraceBatchEnd(ctx context.Context, _ *pgx.Conn, d pgx.TraceBatchEndData) {
	tell(ctx, "batch end", d.Err)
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

func TestPipelinedTracerSeesACallOnceHoweverManyTurnsItTakes(t *testing.T) {
	p := newStrictPipe(t, "", withStories)
	var stories [3]strings.Builder
	statements := []string{"select 1 / 0", "select pg_sleep(0.1)", "select 1"}
	var calls []func()
	for i, sql := range statements {
		calls = append(calls, p.exec(context.WithValue(t.Context(), storyKey{}, &stories[i]), new(error), sql))
	}
	p.together(calls...)
	for i, end := range []string{" ERROR: division by zero (SQLSTATE 22012)", "SELECT 1 <nil>", "SELECT 1 <nil>"} {
		equal(t, "the story", stories[i].String(), "acquire\nacquired true <nil>\nstart "+statements[i]+" []\nend "+end+"\n")
	}
}

func TestPipelinedCallObeysItsTracersDeadline(t *testing.T) {
	p := newStrictPipe(t, "", withStories)
	p.block(lockSQL)
	var limited error
	p.together(p.echo(1), p.exec(t.Context(), &limited, lockSQL+" -- limit"))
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

type tenantKey struct{}

// setTenant gives the session, or only its transaction, the tenant of the context.
func setTenant(ctx context.Context, conn *pgx.Conn, scope string) error {
	tenant, isSet := ctx.Value(tenantKey{}).(string)
	if !isSet {
		return nil
	}
	return conn.PgConn().Exec(ctx, "set "+scope+" app.tenant = "+tenant).Close()
}

// seesOwnTenant is a call that must run under its own tenant.
func seesOwnTenant(t *testing.T, queryRow func(context.Context, string, ...any) pgx.Row, tenant string) func() {
	return func() {
		var got string
		err := queryRow(context.WithValue(t.Context(), tenantKey{}, tenant), "select current_setting('app.tenant')").Scan(&got)
		if err != nil || got != tenant {
			t.Errorf("tenant %s got %q and %v", tenant, got, err)
		}
	}
}

// A tenantTracer sets the tenant when a query starts, or with no scope when a loan does.
type tenantTracer struct {
	storyTracer
	scope string
}

func (tr tenantTracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if tr.scope != "" {
		_ = setTenant(ctx, conn, tr.scope) // The query shows whether it worked.
	}
	return ctx
}

func (tr tenantTracer) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, d pgxpool.TraceAcquireEndData) {
	if tr.scope == "" {
		_ = setTenant(ctx, d.Conn, "session")
	}
}

func TestPipelinedSharesNothingWithATracerThatRunsStatements(t *testing.T) {
	for name, tracer := range map[string]tenantTracer{"for a loan": {}, "for a query": {scope: "session"}} {
		t.Run(name, func(t *testing.T) {
			var log lockedLog
			p := newPipe(t, "", func(c *pgxpool.Config) {
				c.ConnConfig.Tracer, c.Logger = tracer, slog.New(slog.NewTextHandler(&log, nil))
			})
			for _, queryRow := range []func(context.Context, string, ...any) pgx.Row{p.pool.QueryRow, p.QueryRow} {
				p.together(seesOwnTenant(t, queryRow, "a"), seesOwnTenant(t, queryRow, "b"), seesOwnTenant(t, queryRow, "c"))
			}
			equal(t, "warnings", log.count("not pipelined"), 1)
		})
	}
}

func TestPipelinedTransactionHoldsWhatItsTracerRuns(t *testing.T) {
	p := newPipe(t, "", func(c *pgxpool.Config) { c.ConnConfig.Tracer = tenantTracer{scope: "local"} })
	for _, begin := range []func(context.Context) (pgx.Tx, error){p.pool.Begin, p.Begin, p.Begin} {
		tx, err := begin(t.Context())
		ok(t, err)
		seesOwnTenant(t, tx.QueryRow, "a")()
		ok(t, tx.Commit(t.Context()))
	}
}

// A program may take a hook out of its Config to make a second pool.
func TestPipelinedSharesNothingUnderAHookThatHasLeftTheConfig(t *testing.T) {
	t.Parallel()
	config := parse(t, postgres.DSN("pool_max_conns=1"))
	config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) { return true, setTenant(ctx, conn, "session") }
	hooked, err := pgxpool.NewWithConfig(t.Context(), config)
	ok(t, err)
	t.Cleanup(hooked.Close)
	config.PrepareConn = nil
	p := &pipe{t: t, pool: hooked, Pipelined: hooked.Pipelined()}
	p.together(seesOwnTenant(t, p.QueryRow, "a"), seesOwnTenant(t, p.QueryRow, "b"), seesOwnTenant(t, p.QueryRow, "c"))
}
