package otelpool

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"

	"github.com/tidemark-pool/tidemark/pool"
)

// The conventions advise no buckets for a pool, and the SDK's default suits
// milliseconds, not seconds. These are the ones advised for database operations,
// and two below them for caches and for acquires that did not wait.
var buckets = []float64{0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10}

// timings feed the three histograms.
type timings struct {
	waits, uses *batcher
	dialed      func(time.Duration)
}

func newTimings(m metric.Meter, poolName attribute.KeyValue) (timings, error) {
	// The options are made once, so that a measurement allocates nothing.
	options := []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(poolName))}
	var errs error
	histogram := func(name, unit, description string) func(time.Duration) {
		h, err := m.Float64Histogram(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = errors.Join(errs, err)
		return func(d time.Duration) { h.Record(context.Background(), d.Seconds(), options...) }
	}
	t := timings{
		waits:  newBatcher(histogram(describe[dbconv.ClientConnectionWaitTime]())),
		uses:   newBatcher(histogram(describe[dbconv.ClientConnectionUseTime]())),
		dialed: histogram(describe[dbconv.ClientConnectionCreateTime]()),
	}
	return t, errs
}

func (t timings) observer() pool.Observer {
	return pool.Observer{Acquired: t.waits.add, Released: t.uses.add, Dialed: t.dialed}
}

func (t timings) flush() {
	t.waits.flush()
	t.uses.flush()
}
