// Package testserver runs throwaway PostgreSQL, PgBouncer, MariaDB, Redis and
// Prometheus servers for tests, benchmarks and demos.
//
// Each server listens on a free loopback port and keeps its files in a folder
// of its own. Close removes both. If the program dies first, by a signal, a
// panic or a test timeout, a small shell process that outlives it does the
// same. Under root the servers run as the user nobody.
//
// The Start functions are for programs and TestMain. The New functions are for
// one test: they fail it on an error and close the server when it ends.
//
// A missing program is installed from the system's packages, with no service
// started or enabled. TIDEMARK_PG_BIN names the bin folder of another
// PostgreSQL to use. No server is ever taken from the environment: the first
// PostgreSQL to start unsets this process's PG* variables, which pgx would
// otherwise mix into every connection string.
package testserver
