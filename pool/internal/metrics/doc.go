// Package metrics is what otelpool and prompool share: the table of metrics, how each is read
// from a pool, and a histogram that callers write without a lock. It imports neither
// OpenTelemetry nor Prometheus, so that a program links only the one that it uses.
package metrics
