package producer

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// A series is one histogram with one set of attributes.
type series struct {
	*metrics.Histogram
	attributes attribute.Set
	start      time.Time
}

func newSeries(attributes attribute.Set) *series {
	return &series{metrics.NewHistogram(), attributes, time.Now()}
}

func (s *series) point() metricdata.HistogramDataPoint[float64] {
	counted := s.Snapshot()
	return metricdata.HistogramDataPoint[float64]{
		Attributes:   s.attributes,
		StartTime:    s.start,
		Time:         time.Now(),
		Bounds:       metrics.BoundsInSeconds(),
		BucketCounts: counted.Buckets[:],
		Count:        counted.Count,
		Sum:          counted.Seconds,
		Min:          metricdata.NewExtrema(counted.Shortest.Seconds()),
		Max:          metricdata.NewExtrema(counted.Longest.Seconds()),
	}
}
