// Package breaker is a lock-free circuit breaker.
//
// A caller asks [Breaker.Allow] for a [Ticket], does its work, and hands the
// ticket to [Breaker.Report] with the outcome.
//
//	Closed    admits everyone     a long enough streak of failures opens it
//	Open      admits nobody       turns half-open after Config.OpenFor
//	HalfOpen  admits a few probes one success closes it, one failure opens it
//
// A breaker starts no goroutine and no timer, so it needs no closing. While it
// is closed and calls succeed, it does not read the clock.
package breaker
