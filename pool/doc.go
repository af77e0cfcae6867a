// Package pool is a connection pool for any kind of connection, with watermark
// control and a circuit breaker built in.
//
// [New] makes a [Pool], whose Acquire returns a [Lease]. [NewGroup] keeps a pool
// for each route under one overall limit. Packages pgxpool and sqlpool put the
// same pool under pgx and database/sql.
//
// With a connection idle, Acquire and Release take no lock and allocate nothing.
// If it is the connection that was released last, each is one compare-and-swap.
// A caller that has to wait takes a mutex, and one of [Low] priority may.
// One that takes the pool below MinIdle starts a goroutine for the refill. Memory grows
// with the connections that have been opened, not with the limit.
//
// These always hold:
//   - Open, opening and closing connections together stay within the limit. After
//     the limit has been lowered, the surplus may stay open for a while.
//   - No connection has two holders, and each is closed exactly once, unless it
//     was detached.
//   - If the limit and its priority allow a waiter a connection, it never sleeps
//     while one is idle, or while there is room for one and no dial is under way or planned.
//   - A hook that panics costs the pool no capacity. The panic of Prepare or
//     ShouldPing reaches the caller. On one of the pool's own goroutines, a panic
//     is logged and reported as an event.
package pool
