// Package sqlhandle puts a pool under database/sql. Both sqlpool and the
// drop-in's OpenDB are built on it.
//
// What database/sql takes for a connection is a light handle, which is one loan of
// one of the pool's connections:
//
//	Connect  borrows, with the caller's context
//	IsValid  gives back, and says false, so that database/sql closes the handle
//	Close    gives back if database/sql skipped IsValid, as it does after ErrBadConn
//
// A Stmt or a Result takes the lock of the handle that it came from. Since no handle
// has a second loan, none of them can be held up by a caller who waits for the pool.
//
// database/sql holds that lock during every call on a handle, so a handle needs
// no lock of its own. A [Conn] belongs to whoever has borrowed it.
package sqlhandle
