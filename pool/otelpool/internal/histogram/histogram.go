// Package histogram is what otelpool and its producer, which is another module, know of each other.
package histogram

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
)

// Scope and SchemaURL are those of all of otelpool's metrics.
const (
	Scope     = "github.com/tidemark-pool/tidemark/pool/otelpool"
	SchemaURL = semconv.SchemaURL
)

// Bounds are the upper ends of the buckets. The conventions advise none for a pool, and the SDK's
// default suits milliseconds, not seconds. These are the ones advised for database operations,
// and two below them for caches and for acquires that did not wait.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second, 10 * time.Second,
}

// BoundsInSeconds returns Bounds as they are exported.
func BoundsInSeconds() []float64 {
	seconds := make([]float64, len(Bounds))
	for i, bound := range Bounds {
		seconds[i] = bound.Seconds()
	}
	return seconds
}

// A Metric describes a histogram of durations.
type Metric struct{ Name, Unit, Description string }

// A Keeper is a MeterProvider that keeps the histograms itself.
type Keeper interface {
	// Series returns the function that records in one series of a histogram.
	Series(Metric, attribute.Set) func(time.Duration)
}
