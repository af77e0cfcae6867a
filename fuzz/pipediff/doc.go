// Package pipediff runs random statements through Pipelined and through pgx's own
// pool, on a real PostgreSQL, and wants the same results, errors and stored rows.
//
// A round's callers queue in a known order for a single connection, so pgx's pool can run
// the same statements one after another. Among them are callers who leave at every stage.
// What becomes of those cannot be compared, so it is checked against what they were told.
package pipediff
