package sdktest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/tracelog"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestTracersSeeAStatementUnderWithLocalAsTheyDoWithout(t *testing.T) {
	const sql = "select $1::int"
	var seen []string
	logger := tracelog.LoggerFunc(func(_ context.Context, _ tracelog.LogLevel, message string, data map[string]any) {
		args, _ := data["args"].([]any)
		args = args[max(0, len(args)-1):] // Under database/sql, a table of result formats comes first.
		seen = append(seen, fmt.Sprint("log ", message, ": ", data["sql"], " ", args))
	})
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	p := newDropIn(t, testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN(), 1, multitracer.New(
		&tracelog.TraceLog{Logger: logger, LogLevel: tracelog.LogLevelInfo},
		otelpgx.NewTracer(otelpgx.WithTracerProvider(provider)),
	))
	db := p.OpenDB()
	defer db.Close()

	// traced leaves out the first run, which prepares the statement.
	traced := func(ctx context.Context, run func(context.Context) error) []string {
		ctx, request := provider.Tracer("test").Start(ctx, "request")
		defer request.End()
		check(t, run(ctx))
		seen = nil
		spans.Reset()
		check(t, run(ctx))
		for _, span := range spans.Ended() {
			for _, attr := range span.Attributes() {
				if attr.Key == "db.query.text" {
					seen = append(seen, "span: "+attr.Value.AsString())
				}
			}
		}
		return seen
	}
	var n int
	for name, run := range map[string]func(context.Context) error{
		"Pool":      func(ctx context.Context) error { return p.QueryRow(ctx, sql, 7).Scan(&n) },
		"Pipelined": func(ctx context.Context) error { return p.Pipelined().QueryRow(ctx, sql, 7).Scan(&n) },
		"OpenDB":    func(ctx context.Context) error { return db.QueryRowContext(ctx, sql, 7).Scan(&n) },
		"SendBatch": func(ctx context.Context) error {
			var b pgx.Batch
			b.Queue(sql, 7)
			return p.SendBatch(ctx, &b).Close()
		},
		"Begin": func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, 7).Scan(&n) })
		},
	} {
		got, want := traced(pgxpool.WithLocal(t.Context(), "app.tenant", "acme"), run), traced(t.Context(), run)
		if mentions := strings.Count(strings.Join(got, "\n"), sql); !slices.Equal(got, want) || mentions != 2 {
			t.Errorf("%s:\ngot  %q\nwant %q, with the statement once for each tracer", name, got, want)
		}
	}
}
