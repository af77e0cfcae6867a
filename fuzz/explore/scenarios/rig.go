//go:build explore

package main

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
)

type config = pool.Config[*conn]

// A rig is a pool, or a route of a group, with its server and what its callers have seen.
type rig struct {
	server
	acquire func(context.Context) (pool.Lease[*conn], error)
	pool    *pool.Pool[*conn] // nil for a route
	cfg     config

	limit    int
	mostLent int     // if set, waiters may sleep beside idle connections once so many are in use
	waiting  int     // calls of Acquire that have not returned
	loans    []*loan // not yet ended
	peak     int     // of len(loans)

	resetAfter int // dials that began before the last Reset that has returned
	closing    bool
	closed     bool
	tripped    bool // the breaker may have left the closed state
	heldOpen   bool // it was opened by hand, and no call to move it has begun since
	moves      int  // such calls
	moving     int  // those that have not returned
	drained    bool
}

// complete fills in what every scenario's pool has. The controller is on only if its Interval is set.
func complete(cfg config) config {
	cfg.Close = (*conn).close
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.DisableController = cfg.Controller.Interval == 0
	cfg.SweepPeriod = cmp.Or(cfg.SweepPeriod, time.Hour)
	return cfg
}

// newPool returns a pool at rest, with the given number of connections idle.
func newPool(cfg config, idle int) *rig {
	r := &rig{limit: cfg.MaxConns, server: server{ceiling: cfg.MaxConns, site: &site{limit: math.MaxInt}}}
	r.cfg = complete(cfg)
	r.cfg.Dial = r.dial
	p, err := pool.New(r.cfg)
	must(err)
	r.pool, r.acquire = p, p.Acquire
	r.warm(idle)
	return r
}

func (r *rig) warm(idle int) {
	for _, l := range r.hold(idle) {
		l.release()
	}
	r.settle()
}

// hold takes n connections, outside any race.
func (r *rig) hold(n int) []*loan {
	before := len(r.loans)
	for range n {
		r.start(r.keep)
	}
	require(len(r.loans) == before+n, "%d of %d callers got a connection", len(r.loans)-before, n)
	return append([]*loan(nil), r.loans[before:]...)
}

// start runs f, outside any race, until it returns or blocks.
func (r *rig) start(f func()) {
	sched.Go(f)
	r.settle()
}

// race explores the threads until nothing more happens.
func (r *rig) race(threads ...func()) {
	for _, f := range threads {
		sched.Go(f)
	}
	sched.Race(r.settle)
}

// play is a race, and then the end of the scenario.
func (r *rig) play(threads ...func()) {
	r.race(threads...)
	r.finish()
}

// finish gives everything back, has the pool show that it has lost no slot
// and still wakes a waiter, and closes it.
func (r *rig) finish() {
	r.site.healed = true
	r.settle()
	r.releaseAll()
	if !r.closing {
		r.checkPeak()
	}
	if !r.closing && !r.tripped {
		r.hold(r.limit)
		r.start(r.keep)
		r.releaseAll()
	}
	r.start(r.close)
	requireNothingLeft()
}

func (r *rig) releaseAll() {
	for len(r.loans) > 0 {
		r.start(r.loans[0].release)
	}
}

func requireNothingLeft() {
	require(sched.Others() == 0, "%d goroutines are left after Close", sched.Others())
	// What is set may fire, but must not set itself again.
	for range sched.Timers() {
		sched.FireNext(math.MaxInt64)
		sched.Rest()
	}
	require(sched.Timers() == 0, "a timer keeps running after Close")
}
