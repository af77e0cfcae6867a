// Package sdktest has no code of its own. Its tests and benchmarks run otelpool
// against OpenTelemetry's SDK, Prometheus and otelpgx. It is a module of its own,
// so that users of the pool do not inherit those.
package sdktest
