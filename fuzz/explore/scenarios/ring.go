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
	// The block of boxes has one left, or none.
	{"ring/last-box", func() {
		q := linear.NewQueue(ring.New[uint32](oneOf(1, 3)))
		for range oneOf(30, 31) {
			inTurn(q.Push, q.Pop)()
		}
		push := inTurn(sched.Begin, q.Push)
		race(push, inTurn(push, push))
		inTurn(q.Pop, q.Pop, q.Pop, q.Pop)()
		must(q.Check())
	}, 1, 3},
	{"ring/frozen", withRing(func(push, pop func()) {
		raceFrozen(oneOf(inTurn(push, pop), inTurn(pop, push)), inTurn(push, pop, push, pop, pop, push))
	}), 0, 1},

	{"deque/any-two", withDeque(func(d dequeRig) { race(d.anyCall(), d.anyCall()) }), 2, 4},
	{"deque/push-push-any", withDeque(func(d dequeRig) { race(d.push, d.push, d.anyCall()) }), 1, 2},
	{"deque/both-ends", withDeque(func(d dequeRig) { race(inTurn(d.push, d.push), d.popNewest, d.popOldest) }), 1, 2},
	// One call stops while the others bring the deque back to the same shape, with other items or the same.
	{"deque/overtaken", withDeque(func(d dequeRig) {
		race(d.anyCall(), oneOf(
			inTurn(d.popNewest, d.push, d.pushAgain, d.popNewest),
			inTurn(d.popNewest, d.pushAgain, d.push, d.popNewest),
			inTurn(d.popNewest, d.popNewest, d.push, d.push, d.push, d.popNewest),
			inTurn(d.popOldest, d.push, d.popOldest, d.push, d.popOldest, d.push, d.popOldest, d.push),
		))
	}), 1, 2},
	// A push that stopped in its flush wakes while another flushes a later item to the same cell.
	{"deque/stale-flush", func() {
		actual := ring.NewDeque(3)
		actual.StartAt(4)
		d := linear.NewDeque(actual)
		d.Push()
		race(d.Push, inTurn(d.PopNewest, d.Push, d.Push))
		inTurn(d.Pop, d.Pop, d.Pop)()
		must(d.Check())
	}, 3, 6},
	{"deque/frozen", withDeque(func(d dequeRig) {
		raceFrozen(inTurn(d.push, oneOf(d.popNewest, d.popOldest)), inTurn(d.push, d.popOldest, d.push, d.push, d.popNewest, d.length))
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

type dequeRig struct{ push, pushAgain, popNewest, popOldest, length func() }

func (d dequeRig) anyCall() func() { return oneOf(d.push, d.popNewest, d.popOldest, d.length) }

// withDeque runs play at capacities 1 to 3 and at every fill. The deque is new, so
// that it grows during the race, or has four cells and its items wrap round them.
// Its newest item is pending or in its cell, and its version is new or about to run out.
func withDeque(play func(dequeRig)) func() {
	return func() {
		capacity := oneOf(1, 2, 3)
		actual := ring.NewDeque(capacity)
		d := linear.NewDeque(actual)
		const usual = math.MaxUint16 // the one item that recurs; StartAt leaves it in every cell
		if oneOf(false, true) {
			actual.StartAt(4)
		}
		items := sched.Choose(capacity + 1)
		for range items {
			d.Push()
		}
		if items > 0 && items < capacity && oneOf(false, true) {
			d.PushItem(usual)
			d.PopNewest()
		}
		if pushes := oneOf(0, 1, 2); pushes > 0 {
			actual.SealAfter(pushes)
		}
		begun := func(call func()) func() { return inTurn(sched.Begin, call) }
		play(dequeRig{begun(d.Push), begun(func() { d.PushItem(usual) }), begun(d.PopNewest), begun(d.Pop), begun(d.Len)})
		d.Len()
		for _, call := range []func(){d.Push, d.Pop} {
			for range capacity + 1 {
				call()
			}
		}
		must(d.Check())
	}
}
