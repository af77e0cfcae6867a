// Package pipeline runs the statements of several callers on one pgx connection, so that
// nobody is worse off for a neighbour. Package batch says who shares a connection, and
// when a caller's memory may be touched.
//
// A [Call] is one statement, or the statements of one pgx.Batch. It runs in one of two ways:
//
//   - Alone, on its caller's goroutine and under its caller's context (alone.go). Only this
//     prepares statements, since preparing can wait for a lock (prepare.go, cache.go).
//   - As one link of a chain of transactions under a single Sync (chain.go). The server stops a
//     link that overstays, refuses one that is late (link.go), and skips all that follow an
//     error (stopped.go). A runner takes the batch's members through that, and sends back to the queue those
//     that have not run (run.go).
//
// A call that has settings runs in a transaction that makes them (frame.go). So do the statements of a
// connection's holder, whether or not the pool shares any (local.go, options.go, names.go, bracket.go).
//
// Either way small replies are copied (result.go), and the caller scans its copy (rows.go,
// batchresults.go). By then the connection may be someone else's, so it scans with a type map of
// its own (types.go). Text that proves slow or large runs alone for a while (outliers.go).
package pipeline
