// Package sqlpool puts a Tidemark pool under database/sql, for any driver.
//
// [New] pools the connections of a [database/sql/driver.Connector], and
// [Pool.DB] is an ordinary [database/sql.DB] that borrows one for each query,
// transaction or Conn and keeps none idle. Sizes, waiting, expiry, the
// controller and the breaker are those of package pool, and are set in [Config],
// not on the DB.
//
// The package links no driver. It recognises the connections of pgx's stdlib
// package, whose sockets it watches, and the errors of PostgreSQL and MySQL.
package sqlpool
