// Package linear records concurrent calls of a ring or a breaker, and has
// porcupine check that some order of them, true to real time, fits a sequential
// model. Its own tests use real goroutines; the schedule explorer uses it too.
package linear
