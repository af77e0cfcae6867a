// Package integration tests the drop-in beyond one plain server: failover to a
// standby, PgBouncer, TLS, Unix sockets, and many pools on one server.
package integration
