// Package expiry decides when a pool's connections are too old or too long unused,
// and when the pool looks at them. It closes and pings nothing itself.
//
// The pool's hot path reads no clock, so nothing here depends on the time of a release:
//
//   - Each connection's [Life] is driven by a timer of its own. [Renewals] replaces
//     those in steady use a little early, so that no caller waits for the dial.
//   - Each connection's [Usage] is found by looking at its count of loans now and then.
//   - A pool's [Schedule] says when to look, sweep, and check the idle connections.
//
// A tick is a call of the pool's timer. At a tick the pool may look at each count of loans,
// sweep the expired idle connections away, send heartbeats to those that have gone unheard, or
// recheck all idle ones with a ping because there is reason to doubt them.
//
// The pool's lock must be held for every method, and the time is always an argument.
package expiry
