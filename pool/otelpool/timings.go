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

// timings feed the histograms.
type timings struct {
	waits, uses *batcher
	// Normal has no histogram of its own, which would double the cost for a program that uses no priority.
	highWaits, lowWaits *batcher
	dialed              func(time.Duration)
}

func newTimings(m metric.Meter, poolName attribute.KeyValue) (timings, error) {
	var errs error
	histogram := func(name, unit, description string) metric.Float64Histogram {
		h, err := m.Float64Histogram(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = errors.Join(errs, err)
		return h
	}
	byPriority := histogram("tidemark.priority.wait_time", "s", "The waits of callers of high and of low priority.")
	t := timings{
		waits:     newBatcher(recorder(histogram(describe[dbconv.ClientConnectionWaitTime]()), poolName)),
		uses:      newBatcher(recorder(histogram(describe[dbconv.ClientConnectionUseTime]()), poolName)),
		highWaits: newBatcher(recorder(byPriority, poolName, priorityKey.String(pool.High.String()))),
		lowWaits:  newBatcher(recorder(byPriority, poolName, priorityKey.String(pool.Low.String()))),
		dialed:    recorder(histogram(describe[dbconv.ClientConnectionCreateTime]()), poolName),
	}
	return t, errs
}

// recorder makes its options once, so that a measurement allocates nothing.
func recorder(h metric.Float64Histogram, attrs ...attribute.KeyValue) func(time.Duration) {
	options := []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attrs...))}
	return func(d time.Duration) { h.Record(context.Background(), d.Seconds(), options...) }
}

func (t *timings) observer() pool.Observer {
	return pool.Observer{AcquiredWith: t.acquired, Released: t.uses.add, Dialed: t.dialed}
}

func (t *timings) acquired(priority pool.Priority, waited time.Duration) {
	t.waits.add(waited)
	switch priority {
	case pool.High:
		t.highWaits.add(waited)
	case pool.Low:
		t.lowWaits.add(waited)
	case pool.Normal:
	}
}

func (t *timings) flush() {
	for _, b := range []*batcher{t.waits, t.uses, t.highWaits, t.lowWaits} {
		b.flush()
	}
}
