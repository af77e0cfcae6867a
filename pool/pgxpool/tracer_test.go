package pgxpool_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A recorder is a tracer for the pool type P.
type recorder[P any] struct {
	pool  *P
	calls []string
}

func (*recorder[P]) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*recorder[P]) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (r *recorder[P]) TraceAcquireStart(ctx context.Context, pool *P, _ pgxpool.TraceAcquireStartData) context.Context {
	r.pool = pool
	return context.WithValue(ctx, r, "span")
}

func (r *recorder[P]) TraceAcquireEnd(ctx context.Context, _ *P, data pgxpool.TraceAcquireEndData) {
	r.calls = append(r.calls, fmt.Sprintf("%v %v %v", ctx.Value(r), data.Conn != nil, data.Err))
}

func (r *recorder[P]) TraceRelease(_ *P, data pgxpool.TraceReleaseData) {
	r.calls = append(r.calls, fmt.Sprintf("release %v", data.Conn != nil))
}

const traceOfUse = "span true <nil>; release true; span false closed pool"

func useTraced(t *testing.T, tracer pgx.QueryTracer) rig {
	r := newRig(t, "pool_max_conns=7 pool_min_conns=2 pool_name=traced", func(c *pgxpool.Config) { c.ConnConfig.Tracer = tracer })
	c := acquire(t, r.Pool)
	c.Release()
	c.Release()
	r.Close()
	is(t, r.Ping(t.Context()), puddle.ErrClosedPool)
	return r
}

func TestTracerOfThisPoolIsCalled(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tracer recorder[pgxpool.Pool]
		r := useTraced(t, &tracer)
		equal(t, "calls", strings.Join(tracer.calls, "; "), traceOfUse)
		equal(t, "pool", tracer.pool, r.Pool)
	})
}

func TestTracerOfPgxsPoolGetsAClosedOneWithTheSameSettings(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tracer recorder[upstream.Pool]
		r := useTraced(t, &tracer)
		equal(t, "calls", strings.Join(tracer.calls, "; "), traceOfUse)
		config := tracer.pool.Config()
		equal(t, "settings", fmt.Sprintf("%d %d %s", config.MaxConns, config.MinConns, config.ConnConfig.Database), "7 2 test")
		equal(t, "connection string", config.ConnString(), r.Config().ConnString())
		is(t, tracer.pool.Ping(t.Context()), puddle.ErrClosedPool)
		synctest.Wait()
		equal(t, "dials", r.server.Counts().Dials, 2)
	})
}

func TestTracerOfPgxsPoolIsCalledWithNew2(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tracer recorder[upstream.Pool]
		options := pgxpool.Options{MaxConns: 7}
		options.Connection.Tracer, options.Connection.DialFunc = &tracer, new(fakepg.Server).Dial
		p, err := pgxpool.New2(t.Context(), fakepg.DSN, options)
		ok(t, err)
		defer p.Close()
		ok(t, p.Ping(t.Context()))
		equal(t, "calls", len(tracer.calls), 2)
		equal(t, "MaxConns", tracer.pool.Config().MaxConns, 7)
	})
}

func TestTracelogUnderMultitracerSeesAcquireAndRelease(t *testing.T) {
	bubble(t, func(t *testing.T) {
		messages := make(chan string, 20)
		logger := &tracelog.TraceLog{LogLevel: tracelog.LogLevelTrace, Logger: tracelog.LoggerFunc(
			func(_ context.Context, _ tracelog.LogLevel, message string, _ map[string]any) { messages <- message })}
		var theirs recorder[upstream.Pool]
		var ours recorder[pgxpool.Pool]
		useTraced(t, multitracer.New(logger, &theirs, &ours))
		close(messages)
		var logged []string
		for message := range messages {
			logged = append(logged, message)
		}
		equal(t, "logged", fmt.Sprint(slices.Compact(logged)), "[Connect Acquire Release Acquire]")
		equal(t, "calls", strings.Join(theirs.calls, "; "), traceOfUse)
		equal(t, "calls of a tracer that multitracer drops", len(ours.calls), 0)
	})
}

func TestTracerDoesNotMakeTheConstructorReadSettingsAgain(t *testing.T) {
	services := filepath.Join(t.TempDir(), "services")
	ok(t, os.WriteFile(services, []byte("[shop]\nhost=127.0.0.1\ndbname=shop\nsslmode=disable\n"), 0o600))
	t.Setenv("PGSERVICEFILE", services)
	t.Setenv("PGSERVICE", "shop")
	config := parse(t, "service=shop")
	ok(t, os.Remove(services))
	t.Setenv("PGCONNECT_TIMEOUT", "never")

	var tracer recorder[upstream.Pool]
	config.ConnConfig.Tracer, config.ConnConfig.DialFunc = &tracer, new(fakepg.Server).Dial
	p, err := pgxpool.NewWithConfig(t.Context(), config.Copy())
	ok(t, err)
	defer p.Close()
	ok(t, p.Ping(t.Context()))
	equal(t, "database", tracer.pool.Config().ConnConfig.Database, "shop")

	options := pgxpool.Options{MaxConns: 7}
	options.Connection.Tracer = &tracer
	lazy, err := pgxpool.New2(t.Context(), "service=shop", options)
	ok(t, err)
	defer lazy.Close()
	mentions(t, lazy.Ping(t.Context()), "service")
	equal(t, "MaxConns", tracer.pool.Config().MaxConns, 7)
}
