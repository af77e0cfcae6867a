package sdktest_test

import (
	"context"
	"slices"
	"testing"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

// shapes are one goroutine, and one a core.
func shapes() []cycle.Shape { return cycle.Shapes()[:2] }

// BenchmarkMetrics times acquire plus release with otelpool on the real SDK, beside
// pgx's pool with no metrics. Without a producer the SDK's work is done in the background,
// and keeps pace with the loop: with -cpu 1 the figure is the whole CPU cost.
func BenchmarkMetrics(b *testing.B) {
	dsn := testserver.NewPostgres(b, testserver.PostgresOptions{}).DSN()
	through := func(provider func() metric.MeterProvider) func(*testing.B, pool.Managed) {
		return func(b *testing.B, p pool.Managed) {
			unregister := must(otelpool.Register(provider(), p))(b)
			b.Cleanup(func() { check(b, unregister()) })
		}
	}
	cycle.RunAll(b, cycle.Shapes()[:3], slices.Concat(
		measured(dsn, "metrics", through(func() metric.MeterProvider { return newBackend() })),
		measured(dsn, "producer", through(func() metric.MeterProvider { _, provider := newProducing(); return provider })),
		[]cycle.Subject{bareUpstream(dsn)},
	)...)
}

// BenchmarkPrompool times acquire plus release with prompool registered, beside pgx's pool with no metrics.
func BenchmarkPrompool(b *testing.B) {
	dsn := testserver.NewPostgres(b, testserver.PostgresOptions{}).DSN()
	subjects := measured(dsn, "prompool", func(b *testing.B, p pool.Managed) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prompool.NewCollector(p))
		b.Cleanup(func() { // This also keeps the collector alive, and so observing.
			counted := expose(b, registry).samples[`db_client_connection_use_time_seconds_count{db_client_connection_pool_name="db"}`]
			if counted == "" {
				b.Error("prompool counted nothing")
			}
		})
	})
	cycle.RunAll(b, cycle.Shapes()[:3], append(subjects, bareUpstream(dsn))...)
}

// measured returns the core and the drop-in, with the metrics that measure switches on.
func measured(dsn, how string, measure func(*testing.B, pool.Managed)) []cycle.Subject {
	return []cycle.Subject{
		{Name: "core+" + how, Run: func(b *testing.B, shape cycle.Shape) {
			p := cycle.NewCore(b, pool.Config[*cycle.Conn]{Name: "db", MaxConns: shape.Conns})
			measure(b, p)
			cycle.Time(b, shape, p.Acquire, pool.Lease[*cycle.Conn].Release)
		}},
		{Name: "dropin+" + how, Run: func(b *testing.B, shape cycle.Shape) {
			p := newDropIn(b, dsn, shape.Conns, nil)
			measure(b, p)
			cycle.Time(b, shape, p.Acquire, (*pgxpool.Conn).Release)
		}},
	}
}

func bareUpstream(dsn string) cycle.Subject {
	return cycle.Subject{Name: "pgxpool", Run: func(b *testing.B, shape cycle.Shape) {
		cycle.Time(b, shape, newUpstream(b, dsn, shape.Conns, nil).Acquire, (*upstream.Conn).Release)
	}}
}

// BenchmarkTracing times both pools under otelpgx, with every acquire in a
// sampled trace, which makes a span, and with none.
func BenchmarkTracing(b *testing.B) {
	dsn := testserver.NewPostgres(b, testserver.PostgresOptions{}).DSN()
	provider := sdktrace.NewTracerProvider()
	tracer := otelpgx.NewTracer(otelpgx.WithTracerProvider(provider))
	_, request := provider.Tracer("bench").Start(b.Context(), "request")
	defer request.End()
	for _, parent := range []trace.Span{trace.SpanFromContext(b.Context()), request} {
		b.Run(map[bool]string{false: "sampled=no", true: "sampled=yes"}[parent.IsRecording()], func(b *testing.B) {
			cycle.RunAll(b, shapes(),
				cycle.Subject{Name: "dropin", Run: func(b *testing.B, shape cycle.Shape) {
					cycle.Time(b, shape, under(parent, newDropIn(b, dsn, shape.Conns, tracer).Acquire), (*pgxpool.Conn).Release)
				}},
				cycle.Subject{Name: "pgxpool", Run: func(b *testing.B, shape cycle.Shape) {
					cycle.Time(b, shape, under(parent, newUpstream(b, dsn, shape.Conns, tracer).Acquire), (*upstream.Conn).Release)
				}},
			)
		})
	}
}

func under[H any](parent trace.Span, acquire func(context.Context) (H, error)) func(context.Context) (H, error) {
	return func(ctx context.Context) (H, error) { return acquire(trace.ContextWithSpan(ctx, parent)) }
}

func newDropIn(tb testing.TB, dsn string, size int, tracer pgx.QueryTracer) *pgxpool.Pool {
	tb.Helper()
	cfg := must(pgxpool.ParseConfig(dsn))(tb)
	cfg.Name, cfg.MaxConns, cfg.ConnConfig.Tracer = "db", int32(size), tracer
	p := must(pgxpool.NewWithConfig(tb.Context(), cfg))(tb)
	tb.Cleanup(p.Close)
	return p
}

func newUpstream(tb testing.TB, dsn string, size int, tracer pgx.QueryTracer) *upstream.Pool {
	tb.Helper()
	cfg := must(upstream.ParseConfig(dsn))(tb)
	cfg.MaxConns, cfg.ConnConfig.Tracer = int32(size), tracer
	p := must(upstream.NewWithConfig(tb.Context(), cfg))(tb)
	tb.Cleanup(p.Close)
	return p
}
