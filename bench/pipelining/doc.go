// Package pipelining compares Tidemark's Pipelined with pgx's pool on a real PostgreSQL.
//
// The two take short turns, so that a change in the machine's speed hits both. Each
// call has a deadline, and checks its result. A round trip is a sleep before each
// of the client's writes, which unlike a proxy takes no processor from the server.
//
// In the shapes with tenants, Tidemark uses WithLocal, on Pipelined unless the name says Pool or
// OpenDB. pgx's pool sets the tenant in PrepareConn, or in a batch if the name says so.
package pipelining
