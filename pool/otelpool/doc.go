// Package otelpool reports a pool, a group of pools or a cluster as OpenTelemetry metrics.
//
// The db.client.connection.* metrics follow version 1.43.0 of the semantic
// conventions. Those named tidemark.* add the marks, peaks, breaker, shed
// requests, leaks, routes and hosts. The file alerts.yml has Prometheus rules for them.
//
// Gauges and counters are read from the pool's statistics at each collection, and
// cost callers nothing. The histograms get every acquire, release and dial, in
// lock-free batches that are recorded in the background and at each collection.
// Package producer, below this one, makes them cheaper.
package otelpool
