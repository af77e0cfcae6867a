// Package pool is a connection pool for any kind of connection, with watermark
// control and a circuit breaker built in.
//
// [New] makes a [Pool], whose Acquire returns a [Lease]. [NewGroup] keeps a pool
// for each route under one overall limit. Packages pgxpool and sqlpool put the
// same pool under pgx and database/sql.
//
// With a connection idle, Acquire and Release are one compare-and-swap each: they
// take no lock and allocate nothing. A caller that has to wait takes a mutex, and
// one that makes a refill due starts a goroutine. Memory follows the connections
// that have been opened, not the limit.
//
// These always hold:
//   - Open, opening and closing connections together stay within the limit, except
//     for a surplus that is being closed after the limit fell.
//   - No connection has two holders, and each is closed exactly once.
//   - No waiter sleeps beside an idle connection, or beside room for a new one
//     with no dial under way or due.
//   - A hook that panics loses no slot. In Acquire the panic reaches the caller; on
//     one of the pool's goroutines it is logged and reported as an event.
package pool
