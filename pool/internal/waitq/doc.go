// Package waitq is the queue of callers who wait for a connection. It decides who
// is served next, and nothing about where connections come from.
//
// Each connection that comes free is a turn, which is given out in three steps:
//
//  1. It goes to the highest priority that has waiters, unless a lower one is
//     overdue (priority.go).
//  2. There it goes to the class of the caller who came first (order.go, place.go). A class
//     is the callers who give up in the same way, and after about as long (class.go).
//  3. In the class it goes to that caller, unless the class has lately lost callers to
//     the queue (history.go). Then it may go to one with more time left (shed.go).
//
// So overload changes the order only among like callers who are failing anyway, and no
// class takes connection time from another. Nobody is failed early: a waiter who is
// passed over leaves at its own time.
//
// While connections come back every few microseconds, running goroutines may take
// them ahead of the queue for up to a millisecond (spinner.go).
//
// The pool's lock must be held for every method of [Queue] but Waiting and EndHandOff,
// and the time is always an argument. Sleep, Spin and Result of a [Waiter] belong to the waiting
// goroutine, and are called without the lock.
package waitq
