// Package localdiff runs random statements under pgxpool.WithLocal on a real PostgreSQL. It wants the
// results, errors and stored rows that pgx gives in another database, where each statement has an
// explicit transaction that calls set_config, and nothing is cached.
//
// A call is a step (steps_test.go), taken by one of several identities (schema_test.go) through one of
// the pool's doors (doors_test.go). Calls share one or two connections, in turn or as a crowd
// (diff_test.go), in each query mode, directly and through PgBouncer (run_test.go).
package localdiff
