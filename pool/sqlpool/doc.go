// Package sqlpool puts a Tidemark pool under database/sql, for any driver.
//
// [Open] takes the place of [database/sql.Open], and [New] that of
// [database/sql.OpenDB]. [Pool.DB] is an ordinary [database/sql.DB] that borrows
// one of the pool's connections for each query, transaction or Conn. A correct
// program gives the same results as on a plain DB, apart from the differences that
// docs/database-sql.md lists. Waiting, expiry, the controller and the breaker are
// those of package pool, and are set in [Config].
//
// The package links no driver. It recognises the connections of pgx's stdlib
// package, whose sockets it watches, and the errors of PostgreSQL and MySQL.
package sqlpool
