// Package pipeline runs the statements of several callers on one pgx connection, so that
// each sees what it would have seen with the connection to itself. Package batch says who
// shares a connection, and when the caller's memory may be touched.
//
// The work is divided by what it needs:
//
//   - The caller sorts out its statement before it waits (call.go, text.go).
//   - The batch's runner holds the connection. It starts each call's trace, prepares, encodes
//     with the connection's type map, writes, and copies the replies (run.go, result.go).
//   - The caller scans its copy and ends its trace (rows.go). By then the connection may be
//     someone else's, so it scans with a private copy of the type map (types.go).
package pipeline
