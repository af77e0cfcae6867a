// Package pipediff runs random statements and batches through Pipelined and through pgx's own
// pool, on a real PostgreSQL, and wants the same results, errors and stored rows. On
// Pipelined's side alone, some statements are slow or meet a lock, and so overstay.
//
//   - In diff_test.go, a round's callers queue in a known order for a single connection, so pgx's pool
//     can run the same calls one after another. Among them are callers who leave at every stage.
//     What becomes of those cannot be compared, so it is checked against what they were told.
//   - In crowd_test.go, callers run at once on several connections, each on a row of its own.
//   - In order_test.go, callers give up on a write that is held up, and write again.
package pipediff
