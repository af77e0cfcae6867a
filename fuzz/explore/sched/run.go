package sched

import (
	"fmt"
	"slices"
	"time"
)

// longestRun is far beyond any scenario, so a run that reaches it is a livelock.
const longestRun = 200_000

// A run is one execution of a scenario. A point is a place in it where it could
// go more than one way. Option 0 is the default there: the running thread goes
// on or, if it cannot, the oldest that can.
type run struct {
	chooser chooser
	points  int
	racing  bool // outside a race every point takes its default

	threads []*Thread // the scenario's own is the first
	started int
	current *Thread // nil once the run is over
	resting bool
	options []*Thread

	now      time.Duration
	timers   []*Timer
	watchers []*watcher
	locks    int

	fault string
	trace *trace // nil except in a replay
}

// A chooser steers a run.
type chooser interface {
	// mayPreempt lets a point pass without the cost of listing its options.
	mayPreempt(point int) bool
	choose(point, options int, preempts bool) int
}

var live *run

// execute runs scenario once, and returns what went wrong, if anything did.
func execute(scenario func(), c chooser, t *trace) string {
	live = &run{chooser: c, trace: t}
	live.current = Go(scenario)
	for live.current != nil {
		if live.current.host == nil {
			live.current.host = hire()
		}
		live.current.host.resume()
	}
	return live.fault
}

// Failf ends the run with a violation. It does not return: the threads stay
// where they are, so that no deferred call acts on a broken state.
func Failf(format string, args ...any) {
	t := live.current
	live.fault, live.current = fmt.Sprintf(format, args...), nil
	t.host.suspend(struct{}{})
}

// Race runs f with the scheduler's choices open to exploration. Outside it there
// is one schedule, so setting up and tearing down do not multiply the count.
func Race(f func()) {
	live.racing = true
	f()
	live.racing = false
}

// Choose returns a number below n. Exploration tries each, at no cost in preemptions.
func Choose(n int) int {
	live.points++
	return live.chooser.choose(live.points, n, false)
}

func (r *run) await(until condition) {
	t := r.current
	if t.begun {
		if t.begun = false; until == nil || until.holds() {
			return
		}
	}
	if t.freezable && Choose(2) == 1 {
		t.freezable, t.frozen = false, true
	}
	t.until = until
	if next := r.pick(); next != t {
		r.handOver(next)
		t.host.suspend(struct{}{})
	}
	t.until = nil
	if r.trace != nil && r.racing && !t.aside {
		r.trace.step(t)
	}
}

func (r *run) handOver(next *Thread) {
	if r.current.done {
		r.threads = slices.DeleteFunc(r.threads, (*Thread).Done)
	}
	r.current = next
}

// pick returns the thread to run next, or nil if the scenario is over.
func (r *run) pick() *Thread {
	if r.points++; r.points > longestRun {
		Failf("livelock: no end after %d steps", longestRun)
	}
	goesOn := r.current.canRun()
	if goesOn && (!r.racing || r.current.aside || !r.chooser.mayPreempt(r.points)) {
		return r.current
	}
	r.options = r.options[:0]
	if goesOn {
		r.options = append(r.options, r.current)
	}
	var aside *Thread
	for _, t := range r.threads {
		switch {
		case t == r.current || !t.canRun():
		case t.aside:
			aside = t
		default:
			r.options = append(r.options, t)
		}
	}
	switch {
	case len(r.options) > 1 && r.racing:
		return r.options[r.chooser.choose(r.points, len(r.options), goesOn)]
	case len(r.options) > 0:
		return r.options[0]
	case aside != nil:
		return aside
	case r.resting:
		r.resting = false
		return r.threads[0]
	case !r.current.done || Others() > 0:
		Failf("deadlock: threads are blocked and none can run")
	}
	return nil
}
