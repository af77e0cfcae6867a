// Package fakeconn is a server that exists only in memory, for tests of the pool
// in virtual time. It can be made slow, full, silent or dead, and it fails the
// test if a connection is shared, used after its close, or closed twice.
package fakeconn
