// Package metrics has no code of its own. Its tests and benchmarks run otelpool
// against OpenTelemetry's SDK, Prometheus and otelpgx, which users of the pool
// thus do not inherit.
package metrics
