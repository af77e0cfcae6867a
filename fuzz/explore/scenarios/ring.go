//go:build explore

package main

import (
	"math"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/fuzz/linear"
	"github.com/tidemark-pool/tidemark/ring"
)

// Porcupine checks the history of every schedule.
var ringScenarios = []scenario{
	{"ring/push-push-pop", withRing(func(push, pop func()) { race(push, push, pop) }), 1, 2},
	{"ring/push-pop-pop", withRing(func(push, pop func()) { race(push, pop, pop) }), 1, 2},
	{"ring/producer-consumer", withRing(func(push, pop func()) { race(inTurn(push, push, push), inTurn(pop, pop, pop)) }), 1, 3},
	{"ring/lapped", withRing(func(push, pop func()) {
		race(oneOf(push, pop), inTurn(pop, push, pop, push, pop, push, pop, push, pop))
	}), 1, 2},
	{"ring/frozen", withRing(func(push, pop func()) {
		raceFrozen(oneOf(inTurn(push, pop), inTurn(pop, push)), inTurn(push, pop, push, pop, pop, push))
	}), 0, 1},
}

type testRing interface {
	linear.Ring
	StartAt(pos uint64)
}

// withRing runs play on both rings: at capacities 1 and 2, and 3 for one with a
// spare cell; new, and with each counter about to wrap; and at every fill.
func withRing(play func(push, pop func())) func() {
	return func() {
		capacity := oneOf(1, 2, 3)
		r := oneOf[testRing](ring.New[uint32](capacity), ring.NewIndices(capacity))
		q := linear.NewQueue(r)
		// The last is where Indices runs out of lap numbers, at each of these capacities.
		if wrap := oneOf[uint64](0, math.MaxUint64, math.MaxInt64, 4<<32-1); wrap != 0 {
			// Two items pass first, so that the tail is about to move as well.
			r.StartAt(wrap - 3)
			inTurn(q.Push, q.Pop, q.Push, q.Pop)()
		}
		for range sched.Choose(capacity + 1) {
			q.Push()
		}
		play(inTurn(sched.Begin, q.Push), inTurn(sched.Begin, q.Pop))
		for _, call := range []func(){q.Push, q.Pop} {
			for range capacity + 1 {
				call()
			}
		}
		must(q.Check())
	}
}
