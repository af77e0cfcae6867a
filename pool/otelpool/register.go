package otelpool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// Register reports p through provider until unregister is called. The pool needs
// a name that no other pool of the program has. Once it is closed, only its
// counters and its count of connections are reported.
func Register(provider metric.MeterProvider, p pool.Managed) (unregister func() error, err error) {
	return register(provider, p.Stats().Name, p.Observe, metrics.PoolReader(p))
}

// RegisterGroup is [Register] for a group. It reports the totals as one pool,
// and connections, waiters and the breaker for each route. At most maxRoutes
// routes have a label of their own at a time, and the rest share "_OTHER".
//
// For a [pool.ManagedCluster] it also reports each host's role, lag and reads, and whether it is in use.
func RegisterGroup(provider metric.MeterProvider, g pool.ManagedGroup, maxRoutes int) (unregister func() error, err error) {
	if err := setting.NotNegative("maxRoutes", maxRoutes); err != nil {
		return nil, fmt.Errorf("otelpool: %w", err)
	}
	return register(provider, g.Stats().Name, g.Observe, metrics.GroupReader(g, maxRoutes))
}

func register(provider metric.MeterProvider, name string, observe func(pool.Observer) func(), read metrics.Reader) (func() error, error) {
	if name == "" {
		return nil, errors.New("otelpool: the pool needs a name: set Name in its Config, or pool_name in its connection string")
	}
	poolName := metrics.LabelValue(name)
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
	observer := metrics.NewObserver(func(m *metrics.Metric, labels ...metrics.Label) func(time.Duration) {
		return keeper.Series(m, attributes(poolName, labels))
	})
	if inSDK.err != nil {
		return nil, fmt.Errorf("otelpool: %w", inSDK.err)
	}
	callback, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		inSDK.flush() // the SDK runs callbacks before it reads the histograms
		read(ctx, in.report(o, poolName))
		return nil
	}, in.all()...)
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
