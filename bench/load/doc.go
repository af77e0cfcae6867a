// Package load sends open-loop load: each request starts at its planned time,
// whatever became of those before it, and its latency counts from that time. A
// pool that stalls therefore cannot slow its own load down, and so hide the stall.
//
// A [Trace] is plain data, so that every pool in a comparison gets the same one.
package load
