package cycle

import (
	"context"
	"runtime"
	"time"
)

// A Shape is a way of using a pool.
type Shape struct {
	Name    string
	Conns   int
	Callers int
	// Procs, if set, is GOMAXPROCS for the run.
	Procs int
	// Together, if set, is how many connections a caller holds at once.
	Together int
	// Relay has a second goroutine release what a caller acquires.
	Relay bool
	// Holding runs while a connection is held, and After once it is released.
	Holding, After func()
	// Context, if set, adds to each caller's context.
	Context func(context.Context) context.Context
}

// Shapes returns the workloads that every pool is timed on.
func Shapes() []Shape {
	cores := runtime.GOMAXPROCS(0)
	return []Shape{
		{Name: "one", Conns: 16, Callers: 1},
		{Name: "percore", Conns: max(16, cores), Callers: cores},
		{Name: "crowd", Conns: 6, Callers: 48},
		{Name: "crowdyield", Conns: 6, Callers: 48, Holding: runtime.Gosched},
		// These defeat the hint.
		{Name: "relay", Conns: 64, Callers: 1, Relay: true},
		{Name: "together", Conns: 16, Callers: 1, Together: 4},
		{Name: "togetherpercore", Conns: max(16, 4*cores), Callers: cores, Together: 4},
		{Name: "overprocs", Conns: 16, Callers: 16 * cores, Procs: 16 * cores},
		// The cores allow one cycle a millisecond each.
		{Name: "compute", Conns: 4, Callers: 100, Holding: func() { time.Sleep(time.Millisecond) }, After: compute},
	}
}

// compute keeps a processor busy for a millisecond.
func compute() {
	for start := time.Now(); time.Since(start) < time.Millisecond; {
	}
}
