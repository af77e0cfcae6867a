// Package pgfault holds what the front ends know about PostgreSQL failing:
// what a dial error means, when a connection is broken or left behind by a
// failover, and how to close without waiting on a silent network.
//
// It imports nothing of pgx, so that a program on another driver links none of it.
package pgfault
