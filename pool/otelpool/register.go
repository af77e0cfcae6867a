package otelpool

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// Register reports p through provider until unregister is called. The pool needs
// a name that no other pool of the program has. Once it is closed, only its
// counters and its count of connections are reported.
func Register(provider metric.MeterProvider, p pool.Managed) (unregister func() error, err error) {
	return register(provider, p.Stats().Name, p.Observe, func(ctx context.Context, r report) {
		stats := p.Stats()
		r.activity(stats)
		if !isClosed(ctx, p) {
			r.levels(stats)
			r.breakers(breakerCount{stats.Circuit: 1})
		}
	})
}

// RegisterGroup is [Register] for a group. It reports the totals as one pool,
// and connections, waiters and the breaker for each route. At most maxRoutes
// routes have a label of their own at a time, and the rest share "_OTHER".
func RegisterGroup(provider metric.MeterProvider, g pool.ManagedGroup, maxRoutes int) (unregister func() error, err error) {
	if err := setting.NotNegative("maxRoutes", maxRoutes); err != nil {
		return nil, fmt.Errorf("otelpool: %w", err)
	}
	name := g.Stats().Name
	labels := &routeLabels{group: name, limit: maxRoutes}
	return register(provider, name, g.Observe, func(ctx context.Context, r report) {
		totals := g.Stats()
		r.activity(totals)
		r.levels(totals)
		var routes []pool.Stats
		for p := range g.Pools() {
			if !isClosed(ctx, p) {
				routes = append(routes, p.Stats())
			}
		}
		r.routes(len(routes), labels.sum(routes))
	})
}

func register(provider metric.MeterProvider, name string, observe func(pool.Observer) func(), collect func(context.Context, report)) (func() error, error) {
	if name == "" {
		return nil, errors.New("otelpool: the pool needs a name: set Name in its Config, or pool_name in its connection string")
	}
	poolName := semconv.DBClientConnectionPoolName(labelValue(name))
	meter := provider.Meter(histogram.Scope, metric.WithSchemaURL(histogram.SchemaURL))
	in, err := newInstruments(meter)
	if err != nil {
		return nil, fmt.Errorf("otelpool: %w", err)
	}
	inSDK := &sdkHistograms{meter: meter}
	keeper, ok := provider.(histogram.Keeper)
	if !ok {
		keeper = inSDK
	}
	observer := newObserver(keeper, poolName)
	if inSDK.err != nil {
		return nil, fmt.Errorf("otelpool: %w", inSDK.err)
	}
	callback, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		inSDK.flush() // the SDK runs callbacks before it reads the histograms
		collect(ctx, report{in, o, []attribute.KeyValue{poolName}})
		return nil
	}, in.all...)
	if err != nil {
		return nil, fmt.Errorf("otelpool: %w", err)
	}
	stop := observe(observer)
	return func() error {
		stop()
		inSDK.flush()
		return callback.Unregister()
	}, nil
}

func isClosed(ctx context.Context, p pool.Managed) bool {
	_, err := p.CircuitBreakerState(ctx)
	return errors.Is(err, pool.ErrClosed)
}
