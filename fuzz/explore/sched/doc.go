// Package sched runs a scenario's goroutines one at a time, and decides at every
// atomic step which goes next. It has stand-ins for atomics, mutexes, timers and
// the clock, which package overlay puts into the shipped code.
//
// The stand-ins have no handle to pass around, so a process runs one scenario at
// a time, and they work only inside it.
package sched
