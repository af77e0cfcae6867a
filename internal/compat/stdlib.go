package main

import (
	_ "embed"
	"strconv"
)

//go:embed testdata/stdlib_support.go
var stdlibSupport string

const upstreamStdlib = "github.com/jackc/pgx/v5/stdlib"

// stdlibSuite makes the changes that the manual asks of a program: how it opens its DB, and Unwrap in Raw.
var stdlibSuite = suite{
	name:   "stdlib",
	tested: "sqlpool",
	// The files that it leaves out test pgx's unexported code, with no DB, or are benchmarks.
	globs: []string{"stdlib/sql_test.go", "stdlib/sql_go1.27_test.go"},
	rewrites: []string{
		"sql.Open(", "openByName(",
		"stdlib.OpenDB(", "openByConfig(",
		// In one file that call is the import's only use.
		strconv.Quote(upstreamStdlib) + "\n)", strconv.Quote(upstreamStdlib) + "\n)\n\nvar _ stdlib.Conn",
		"stdlib.OpenDBFromPool(pool)", "pool.OpenDB()",
		strconv.Quote(upstreamPool), strconv.Quote(dropIn),
		"driverConn.(*stdlib.Conn)", "unwrap(driverConn).(*stdlib.Conn)",
	},
	support: stdlibSupport,
	cannotPass: map[string]string{
		"TestCheckIdleConn": "it expects DB.Stats to count idle connections, which are in the pool",
	},
}
