// Package fakepg is a PostgreSQL in memory, for tests of time under
// testing/synctest. It speaks just enough of the protocol for pgx to connect,
// ping, and run statements without arguments or rows.
package fakepg
