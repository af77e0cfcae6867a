//go:build explore

package main

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/fuzz/linear"
)

// Porcupine checks the history of every schedule.
var breakerScenarios = []scenario{
	{"breaker/any-two", withBreaker(func(b breakerRig) { race(b.anyCall(), b.anyCall()) }), 1, 3},
	{"breaker/probes", withBreaker(func(b breakerRig) { race(b.work(breaker.Ignored), b.allow, b.allow) }), 1, 3},
	{"breaker/outcomes-set", withBreaker(func(b breakerRig) {
		race(b.work(breaker.Success), b.work(breaker.Failure), inTurn(b.set(breaker.Open), b.set(breaker.HalfOpen)))
	}), 1, 2},
	{"breaker/frozen", withBreaker(func(b breakerRig) {
		raceFrozen(b.anyCall(), inTurn(b.work(breaker.Failure), b.set(breaker.HalfOpen), b.work(breaker.Success)))
	}), 0, 2},
}

type breakerRig struct {
	*linear.Breaker
	early, late linear.Pass // from the start, and from the state in which the race begins
}

// withBreaker runs play from each state, with one probe and two, and with the
// generation new or about to wrap.
func withBreaker(play func(breakerRig)) func() {
	return func() {
		cfg := breaker.Config{Failures: 2, Window: time.Second, OpenFor: time.Second, Probes: oneOf(1, 2), ProbeTimeout: time.Second}
		actual, err := breaker.New(cfg)
		must(err)
		if generation := oneOf[uint64](0, math.MaxUint64-1); generation != 0 {
			actual.StartAt(generation)
		}
		b := breakerRig{Breaker: linear.NewBreaker(actual, cfg, sched.Now)}
		b.early = b.Allow()
		b.late = b.early
		wait := func() { sched.Advance(time.Second) }
		// Closed, one failure from open, open, due, half-open with a probe out, and with that expired.
		path := []func(){inTurn(b.work(breaker.Failure), wait), b.work(breaker.Failure), wait, func() { b.late = b.Allow() }, wait}
		inTurn(path[:sched.Choose(len(path)+1)]...)()

		play(b)

		// What the race left behind shows only in how the breaker goes on.
		b.Report(linear.Pass{}, breaker.Failure)
		inTurn(b.State, b.allow, b.allow, b.allow, wait, b.State, b.work(breaker.Failure), b.State)()
		must(b.Check())
	}
}

func (b breakerRig) allow() {
	sched.Begin()
	b.Allow()
}

func (b breakerRig) report(pass linear.Pass, outcome breaker.Outcome) func() {
	return inTurn(sched.Begin, func() { b.Report(pass, outcome) })
}

func (b breakerRig) work(outcome breaker.Outcome) func() {
	return inTurn(sched.Begin, func() { b.report(b.Allow(), outcome)() })
}

func (b breakerRig) set(state breaker.State) func() {
	return inTurn(sched.Begin, func() { b.Set(state) })
}

func (b breakerRig) anyCall() func() {
	return oneOf(
		b.allow, inTurn(sched.Begin, b.State),
		b.work(breaker.Success), b.work(breaker.Failure), b.work(breaker.Ignored),
		b.set(breaker.Closed), b.set(breaker.Open), b.set(breaker.HalfOpen),
		b.report(b.early, breaker.Success), b.report(b.late, breaker.Failure), b.report(b.late, breaker.Ignored),
	)
}
