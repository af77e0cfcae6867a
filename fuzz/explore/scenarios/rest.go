//go:build explore

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
)

// This file says what must be true whenever no goroutine can run.

// due is the longest that a dial may be put off. Slower timers, which are the
// sweeps, fire only when a scenario moves the clock: a sweep would serve a
// waiter whose wake-up was lost, and so hide the fault.
const due = 300 * time.Millisecond

func (r *rig) settle() {
	settle(r.starved, r)
	if r.pool != nil && !r.closing {
		r.checkFigures()
	}
}

// settle runs all threads until they block, and then the timers that are due
// while a waiter is starved of a dial.
func settle(starved func() bool, rigs ...*rig) {
	sched.Rest()
	// Only the time spent on timers counts, since a thread that they wake may move the clock itself.
	for waited := time.Duration(0); ; sched.Rest() {
		for _, r := range rigs {
			r.checkRest()
		}
		if !starved() {
			return
		}
		before := sched.Now()
		if waited >= due || !sched.FireNext(due) {
			sched.Failf("a waiter sleeps beside a free slot, with no dial under way or due: %v", rigs)
		}
		waited += sched.Since(before)
	}
}

func (r *rig) String() string {
	return fmt.Sprintf("(waiting %d, in use %d, idle %d, opening %d, limit %d)", r.waiting, r.inUse, r.idle(), r.opening, r.limit)
}

func (r *rig) starved() bool { return r.waiting > r.opening && r.size() < r.limit }

func (r *rig) checkRest() {
	require(r.waiting == 0 || r.idle() == 0 || r.mostLent > 0 && r.inUse >= r.mostLent, "a waiter sleeps beside an idle connection")
	require(r.waiting == 0 || !r.closing, "a waiter sleeps in a closed pool")
	require(r.waiting == 0 || !r.heldOpen, "a waiter sleeps behind an open breaker")
	require(r.idle() == 0 || !r.closing, "a closed pool keeps an idle connection")
	require(r.idle() == 0 || r.open <= r.limit || r.mostLent > 0, "%d connections stay open, one of them idle, over the limit of %d", r.open, r.limit)
	require(!r.closing || r.closed || r.site.size > 0, "Close has not returned, though every connection is closed")
	if r.mostLent == 0 {
		r.ceiling = r.limit
	}
}

// checkFigures compares the pool's books with the server's. It comes last, so
// that a call of the pool cannot wake anyone before the other checks.
func (r *rig) checkFigures() {
	if r.cfg.MinIdle > 0 && !r.drained && !r.tripped && !r.refused {
		want := min(r.cfg.MinIdle, r.limit-r.inUse)
		require(r.idle()+r.opening >= want, "%d connections are idle or opening, and MinIdle calls for %d", r.idle()+r.opening, want)
	}
	got, err := r.pool.CurrentWatermark(context.Background())
	must(err)
	have := []int{got.ActiveConnections, got.IdleConnections, got.WaitingRequests, got.MaxConnections}
	if want := []int{r.inUse, r.idle(), r.waiting, r.limit}; !slices.Equal(have, want) {
		sched.Failf("active, idle, waiting and limit are %v, but the pool says %v", want, have)
	}
}

func (r *rig) checkPeak() {
	got, err := r.pool.PeakWatermark(context.Background())
	must(err)
	require(got.ActiveConnections >= r.peak, "%d connections were held at once, but the peak is %d", r.peak, got.ActiveConnections)
}
