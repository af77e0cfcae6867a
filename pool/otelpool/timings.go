package otelpool

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// sdkHistograms is the [histogram.Keeper] for a provider that is not one. It has the SDK keep them.
type sdkHistograms struct {
	meter    metric.Meter
	batchers []*batcher
	err      error // from making the histograms
}

func (s *sdkHistograms) Series(m *metrics.Metric, attrs attribute.Set) func(time.Duration) {
	h, err := s.meter.Float64Histogram(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(histogram.Description(m)),
		metric.WithExplicitBucketBoundaries(metrics.BoundsInSeconds()...))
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
