// Package sqldiff checks sqlpool and pgxpool's OpenDB against plain database/sql,
// on real drivers and servers. It generates programs whose outcome on the plain DB
// is determined, runs each on every pool, and compares all that the program saw
// and the rows that it left. allowed_test.go holds the only differences that pass.
//
// A failure prints a shrunk program and the command that repeats it. For a longer
// search, raise -programs or run the fuzz target.
package sqldiff
