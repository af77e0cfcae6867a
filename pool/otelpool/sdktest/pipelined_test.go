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
				description += " " + string(attr.Key) + "=" + attr.Value.String()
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
