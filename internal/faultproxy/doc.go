// Package faultproxy is a loopback TCP proxy that misbehaves on demand, and
// counts what its clients do.
//
// It carries any protocol. All it knows of PostgreSQL is how an unencrypted
// cancel request begins, so as to count those apart from sessions.
package faultproxy
