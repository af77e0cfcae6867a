// Package prompool reports a pool, a group of pools or a cluster to Prometheus, without OpenTelemetry.
//
// Its series have the names and labels that OpenTelemetry's Prometheus exporter gives to those of
// otelpool, so the rules in otelpool's alerts.yml work with either. docs/metrics.md lists them.
//
// Gauges and counters are read from the pool's statistics at each scrape, and cost callers nothing.
// The histograms count every acquire, release and dial, with no lock and no allocation.
//
// It is a module of its own, so that users of the pool do not inherit client_golang.
package prompool
