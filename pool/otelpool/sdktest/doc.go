// Package sdktest has no code of its own. Its tests and benchmarks run otelpool and
// prompool against OpenTelemetry's SDK, Prometheus, otelpgx and each other. It is a
// module of its own, so that users of the pool do not inherit those.
package sdktest
