// Package dialplan decides when a pool opens connections, when it gives up on a
// dial, and which waiting callers a failed dial fails. It opens nothing itself.
//
// A [Planner] remembers the dials in flight and how recent ones went. The pool gives
// it a [Summary] of its state, and carries out the [Plan] that it gets back.
//
//   - While dials work, they follow what releases will not cover (demand.go).
//   - Once one fails, an outage lasts until one works. Callers share its probing dials (outage.go).
//   - A failed dial fails a caller only if nothing else is about to serve the queue (verdict.go).
//   - A dial that takes far longer than usual is not counted on, and is abandoned if
//     its room is needed (stall.go).
//   - With nobody waiting, dials keep the pool at its minimums (refill.go).
//
// A probe is a dial that starts while dials are failing. A route is a pool that shares an
// overall limit with the others of its group.
//
// The pool's lock must be held for every method but Opening, Failures and
// AverageTime, and the time is always an argument.
package dialplan
