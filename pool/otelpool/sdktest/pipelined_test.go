package sdktest_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5/pgconn"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
)

func TestOtelpgxGivesEachPipelinedCallerItsOwnSpans(t *testing.T) {
	const callers = 5
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	dsn := testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN()
	p := newDropIn(t, dsn, 1, otelpgx.NewTracer(otelpgx.WithTracerProvider(provider), otelpgx.WithIncludeQueryParameters()))

	traced := func(exec func(context.Context, string, ...any) (pgconn.CommandTag, error)) (seen []string) {
		p.Reset()
		held := must(p.Acquire(t.Context()))(t)
		spans.Reset()
		var running sync.WaitGroup
		for i := range callers {
			running.Go(func() {
				ctx, request := provider.Tracer("test").Start(t.Context(), fmt.Sprint("request ", i))
				defer request.End()
				_, _ = exec(ctx, "select 1 / ($1 - 4)", i) // The last one fails.
			})
			poll.Until(t, "the caller waits", func() bool { return p.Stats().WaitingRequests == i+1 })
		}
		held.Release()
		running.Wait()

		requests := map[string]string{}
		for _, span := range slices.Backward(spans.Ended()) {
			trace := span.SpanContext().TraceID().String()
			if !span.Parent().IsValid() {
				requests[trace] = span.Name()
			}
			description := fmt.Sprint(requests[trace], ": ", span.Name(), span.Status())
			for _, attr := range span.Attributes() {
				if attr.Key != otelpgx.PrepareStmtNameKey { // Pipelined has names of its own.
					description += " " + string(attr.Key) + "=" + attr.Value.String()
				}
			}
			seen = append(seen, description)
		}
		slices.Sort(seen)
		return seen
	}
	if got, want := traced(p.Pipelined().Exec), traced(p.Exec); !slices.Equal(got, want) || len(got) < 3*callers {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestPipelinedStatementsAreCounted(t *testing.T) {
	b, p := newBackend(), newDropIn(t, testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN(), 1, nil)
	must(otelpool.Register(b, p))(t)
	b.points(t).expectNo(t, "pipelined")
	// Each round has a text of its own, since one that has overstayed runs alone.
	for round := 0; p.Stats().OverstayedStatements == 0 || p.Stats().SharedStatements == 0; round++ {
		if round == 20 {
			t.Fatalf("%+v", p.Stats())
		}
		held := must(p.Acquire(t.Context()))(t)
		var running sync.WaitGroup
		for i, sql := range []string{"select ", "select pg_sleep(0.1), "} {
			running.Go(func() { must(p.Pipelined().Exec(t.Context(), fmt.Sprint(sql, round)))(t) })
			poll.Until(t, "the caller waits", func() bool { return p.Stats().WaitingRequests == i+1 })
		}
		held.Release()
		running.Wait()
	}
	s := p.Stats()
	b.points(t).expect(t, points{
		"tidemark.pipelined.statements db shared": float64(s.SharedStatements),
		"tidemark.pipelined.statements db alone":  float64(s.LoneStatements),
		"tidemark.pipelined.overstays db":         float64(s.OverstayedStatements),
	})
}
