// Package dropin fuzzes pool/pgxpool against the pool that it replaces, and its
// reading of connection strings against pgconn's. No target opens a socket.
package dropin
