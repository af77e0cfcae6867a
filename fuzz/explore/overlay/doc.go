// Package overlay builds the scenarios against the shipped source, with its
// atomics, mutexes, goroutines and clock swapped for those of package sched. It
// rewrites the files as they are on disk and hands them to go build -overlay, so
// there is no copy to go stale and no hook in the shipped code.
package overlay
