// Package waitq is the queue of callers who wait for a connection. It decides who
// is served next, and nothing about where connections come from.
//
// The order is first in, first out, or last in, first out as an option. Two rules
// bend it:
//
//   - Under overload, a waiter who would not finish its work before its deadline is
//     skipped for one who would (shed.go).
//   - While connections come back every few microseconds, running goroutines may
//     take them ahead of the queue for up to a millisecond (spinner.go).
//
// The pool's lock must be held for every method of [Queue] but Waiting, and the
// time is always an argument. The methods of [Waiter] belong to the waiting
// goroutine, and are called without the lock.
package waitq
