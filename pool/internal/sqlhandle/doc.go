// Package sqlhandle puts a pool under database/sql. Both sqlpool and the
// drop-in's OpenDB are built on it.
//
// What database/sql takes for a connection is a light handle. It keeps handles
// idle as it would connections, so a sql.Stmt has its real lifetime and a call
// costs no new connection. An idle handle holds nothing. It borrows one of the
// pool's connections when database/sql hands it to a caller, and gives it back
// when database/sql takes it back:
//
//	borrows in     Connect or ResetSession, which carry the caller's context
//	               its first call, if the DB's own goroutine made it for a waiter
//	gives back in  IsValid
//	               Close, since database/sql skips IsValid after ErrBadConn
//
// database/sql holds a handle's lock during every call on it, so a handle needs
// no lock of its own. A [Conn] belongs to whoever has borrowed it.
package sqlhandle
