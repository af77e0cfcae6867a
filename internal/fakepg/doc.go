// Package fakepg is a PostgreSQL in memory, for tests of time under
// testing/synctest. It speaks just enough of the protocol for pgx to connect,
// ping, cancel, and run statements without arguments or rows. It can be slow,
// distant, full, stalled, silent or read-only.
//
// A whole round trip passes on the way to the server, and replies take no time.
// A client cannot tell that from half each way.
package fakepg
