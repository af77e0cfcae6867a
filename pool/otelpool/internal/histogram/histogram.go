// Package histogram is what otelpool and its producer, which is another module, know of each other.
package histogram

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// Scope and SchemaURL are those of all of otelpool's metrics.
const (
	Scope     = "github.com/tidemark-pool/tidemark/pool/otelpool"
	SchemaURL = semconv.SchemaURL
)

// A Keeper is a MeterProvider that keeps the histograms itself.
type Keeper interface {
	// Series returns the function that records in one series of a histogram.
	Series(*metrics.Metric, attribute.Set) func(time.Duration)
}
