// Package histogram is what otelpool and its producer, which is another module, know of each other.
package histogram

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// Scope and SchemaURL are those of all of otelpool's metrics.
const (
	Scope     = "github.com/tidemark-pool/tidemark/pool/otelpool"
	SchemaURL = semconv.SchemaURL
)

var conventions = []interface {
	Name() string
	Description() string
}{
	dbconv.ClientConnectionCountObservable{}, dbconv.ClientConnectionMaxObservable{},
	dbconv.ClientConnectionIdleMinObservable{}, dbconv.ClientConnectionIdleMaxObservable{},
	dbconv.ClientConnectionPendingRequestsObservable{}, dbconv.ClientConnectionTimeoutsObservable{},
	dbconv.ClientConnectionWaitTime{}, dbconv.ClientConnectionUseTime{}, dbconv.ClientConnectionCreateTime{},
}

// Description returns that of the semantic conventions, if they have the metric. Other libraries
// report under the same names, and an exporter complains of two descriptions for one.
func Description(m *metrics.Metric) string {
	for _, convention := range conventions {
		if convention.Name() == m.Name {
			return convention.Description()
		}
	}
	return m.Description
}

// A Keeper is a MeterProvider that keeps the histograms itself.
type Keeper interface {
	// Series returns the function that records in one series of a histogram.
	Series(*metrics.Metric, attribute.Set) func(time.Duration)
}
