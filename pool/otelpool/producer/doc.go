// Package producer makes otelpool's histograms cheap. OpenTelemetry's API takes a
// histogram's measurements one at a time, and each costs the SDK more than an acquire.
// A [Producer] counts them in buckets itself, and hands the SDK's reader the totals.
//
// The metrics are the same, but the SDK's views do not apply to the histograms, and they
// are cumulative whatever temporality the reader prefers.
//
// It is a module of its own, so that users of the pool do not inherit the SDK.
package producer
