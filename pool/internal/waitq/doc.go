// Package waitq is the queue of callers who wait for a connection. It decides who
// is served next, and nothing about where connections come from.
//
// Each connection that comes free is a turn, which is given out in three steps:
//
//  1. It goes to the highest priority that has waiters, unless a lower one is
//     overdue (priority.go).
//  2. There it goes to the class that order of arrival gives it to (order.go, ticket.go). A class
//     is the callers who give up in the same way, and after about as long (class.go).
//  3. In the class it goes to the caller who came first, unless the class has lately lost callers
//     to the queue (history.go). Then it goes to a request that has begun (request.go, join.go); or
//     else to the newest, if the class is overloaded; or else to the oldest who has time (shed.go).
//
// So overload changes the order only among like callers who are failing anyway, and no
// class takes turns from another. Nobody is failed early: a waiter who is
// passed over leaves at its own time.
//
// While connections come back every few microseconds, running goroutines may take
// them ahead of the queue for up to a millisecond (spinner.go).
//
// The pool's lock must be held for every method of [Queue] but Waiting and EndHandOff,
// and the time is always an argument. Sleep, Spin and Result of a [Waiter] belong to the waiting
// goroutine, and are called without the lock.
package waitq
