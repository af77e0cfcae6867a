// Package sqlsuite is the one suite of tests and benchmarks for sqlpool on a
// real server. Each driver runs it from a module that may depend on that driver.
package sqlsuite
