package sdktest_test

import (
	"context"
	"slices"
	"testing"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jackc/pgx/v5/tracelog"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestBothPostgresFrontEndsReport(t *testing.T) {
	dsn, b := testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN(), newBackend()
	dropIn := newDropIn(t, dsn, 1, nil)
	underSQL := must(sqlpool.New(stdlib.GetConnector(*must(pgx.ParseConfig(dsn))(t)), sqlpool.Config{Name: "sql", MaxConns: 1}))(t)
	defer underSQL.Close()
	must(otelpool.Register(b, dropIn))(t)
	must(otelpool.Register(b, underSQL))(t)
	for range 3 {
		must(dropIn.Exec(t.Context(), "select 1"))(t)
		must(underSQL.DB().ExecContext(t.Context(), "select 1"))(t)
	}
	got := b.points(t)
	for _, name := range []string{"db", "sql"} {
		got.expect(t, points{
			"db.client.connection.count " + name + " idle":        1,
			"db.client.connection.create_time " + name + " count": 1,
			"db.client.connection.wait_time " + name + " count":   3,
			"db.client.connection.use_time " + name + " count":    3,
		})
	}
}

// otelpgx traces acquires but has no hook for releases, so tracelog stands beside it.
func TestTracersSeeTheDropInAsTheySeePgxpool(t *testing.T) {
	dsn := testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN()
	traced := func(exec func(context.Context, pgx.QueryTracer)) (seen []string) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		log := tracelog.LoggerFunc(func(_ context.Context, _ tracelog.LogLevel, message string, _ map[string]any) {
			seen = append(seen, "log "+message)
		})
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		defer request.End()
		exec(ctx, multitracer.New(
			otelpgx.NewTracer(otelpgx.WithTracerProvider(provider)),
			&tracelog.TraceLog{Logger: log, LogLevel: tracelog.LogLevelDebug},
		))
		for _, span := range spans.Ended() {
			seen = append(seen, "span "+span.Name())
			for _, attr := range span.Attributes() {
				seen = append(seen, string(attr.Key)+"="+attr.Value.String())
			}
		}
		return seen
	}
	got := traced(func(ctx context.Context, tracer pgx.QueryTracer) {
		must(newDropIn(t, dsn, 1, tracer).Exec(ctx, "select 1"))(t)
	})
	want := traced(func(ctx context.Context, tracer pgx.QueryTracer) {
		must(newUpstream(t, dsn, 1, tracer).Exec(ctx, "select 1"))(t)
	})
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	for _, event := range []string{"span pool.acquire", "log Acquire", "log Release"} {
		if !slices.Contains(got, event) {
			t.Errorf("no %s in %q", event, got)
		}
	}
}
