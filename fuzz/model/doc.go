// Package model runs sequences of operations on a real pool, in virtual time, and
// on a model of it that is little more than counters. Once the pool has come to
// rest after each operation, the two must agree: on every figure, on which callers
// are served, and on why the others failed.
package model
