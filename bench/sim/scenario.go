package sim

import (
	"sort"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// Every trace starts with this long at its first rate, which is not judged: all pools start cold.
const leadIn = 10 * time.Second

// A shape holds the sizes and timings from which any scenario can be built.
type shape struct {
	seed       uint64
	hold, dial time.Duration // means
	top        float64       // the mean number of connections in use at full load
	stretch    float64       // of ramps and periods, from 1 to 2
}

// A scenario is a server, the pools that share it, and the load on them.
type scenario struct {
	shape
	trace    load.Trace
	callers  int           // on each pool, in a closed loop, in place of a trace
	deadline time.Duration // of each request; zero means that none may fail
	lasts    time.Duration
	settled  time.Duration // when a steady or periodic load should have stopped causing dials and closes
	// request replaces the usual request, which is one query on one connection.
	request func(*server, subject) load.Request

	pools                          int // zero means one; each request of a trace goes to one at random
	maxConns, maxCapacity, minIdle int
	maxIdleTime                    time.Duration
	preset                         bool // the pools have the payments preset's other settings

	spread     float64 // the σ of lognormal work; zero means half fixed and half exponential
	contention float64 // the share of throughput lost for each multiple of the knee past it
	stages     []stage
	// This share of the requests takes about sparedHold, however crowded the server is.
	sparedShare float64
	sparedHold  time.Duration
}

// A stage is how the server behaves from some time on.
type stage struct {
	from  time.Duration
	knee  int           // if set, the server gains nothing from more requests at once
	extra time.Duration // added to each hold, at no cost to the server
}

func (s scenario) stageAt(at time.Duration) stage {
	if begun := sort.Search(len(s.stages), func(i int) bool { return s.stages[i].from > at }); begun > 0 {
		return s.stages[begun-1]
	}
	return stage{}
}
