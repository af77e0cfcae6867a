package otelpool

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

var priorityWaitTime = histogram.Metric{Name: "tidemark.priority.wait_time", Unit: "s", Description: "The waits of callers of high and of low priority."}

// newObserver returns the observer that feeds one pool's histograms.
func newObserver(keeper histogram.Keeper, poolName attribute.KeyValue) pool.Observer {
	series := func(m histogram.Metric, attrs ...attribute.KeyValue) func(time.Duration) {
		return keeper.Series(m, attribute.NewSet(append(attrs, poolName)...))
	}
	waits := series(conventional[dbconv.ClientConnectionWaitTime]())
	// Normal has no histogram of its own, which would double the cost for a program that uses no priority.
	highWaits := series(priorityWaitTime, priorityKey.String(pool.High.String()))
	lowWaits := series(priorityWaitTime, priorityKey.String(pool.Low.String()))
	return pool.Observer{
		AcquiredWith: func(priority pool.Priority, waited time.Duration) {
			waits(waited)
			switch priority {
			case pool.High:
				highWaits(waited)
			case pool.Low:
				lowWaits(waited)
			case pool.Normal:
			}
		},
		Released: series(conventional[dbconv.ClientConnectionUseTime]()),
		Dialed:   series(conventional[dbconv.ClientConnectionCreateTime]()),
	}
}

func conventional[C convention]() (m histogram.Metric) {
	m.Name, m.Unit, m.Description = describe[C]()
	return m
}

// sdkHistograms is the [histogram.Keeper] for a provider that is not one. It has the SDK keep them.
type sdkHistograms struct {
	meter    metric.Meter
	batchers []*batcher
	err      error // from making the histograms
}

func (s *sdkHistograms) Series(m histogram.Metric, attrs attribute.Set) func(time.Duration) {
	h, err := s.meter.Float64Histogram(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Description),
		metric.WithExplicitBucketBoundaries(histogram.BoundsInSeconds()...))
	s.err = errors.Join(s.err, err)
	options := []metric.RecordOption{metric.WithAttributeSet(attrs)} // made once, so that a measurement allocates nothing
	b := newBatcher(func(d time.Duration) { h.Record(context.Background(), d.Seconds(), options...) })
	s.batchers = append(s.batchers, b)
	return b.add
}

func (s *sdkHistograms) flush() {
	for _, b := range s.batchers {
		b.flush()
	}
}
