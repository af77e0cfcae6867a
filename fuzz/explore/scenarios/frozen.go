//go:build explore

package main

import (
	"context"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
)

// Lock-freedom of the pool's hot path. Each scenario has a connection for every
// loan that its threads can hold at once, and no more.
var frozenScenarios = []scenario{
	{"frozen/cycle", func() {
		r := lockFreePool(2)
		r.withoutLocks(func() { raceFrozen(inTurn(r.cycle, r.cycle), inTurn(r.cycle, r.cycle)) })
	}, 1, 2},
	{"frozen/two-held", func() {
		r := lockFreePool(4)
		r.withoutLocks(func() { raceFrozen(r.cycleTwo, inTurn(r.cycleTwo, r.cycleTwo)) })
	}, 0, 1},
	{"frozen/three-threads", func() {
		r := lockFreePool(3)
		r.withoutLocks(func() { raceFrozen(r.cycle, r.cycle, inTurn(r.cycle, r.cycle)) })
	}, 0, 1},
}

func lockFreePool(size int) *rig {
	r := newPool(config{MaxConns: size}, size)
	oneOf(func() {}, func() { r.pool.Spread(false) }, func() { r.pool.Spread(true) })()
	return r
}

func (r *rig) withoutLocks(f func()) {
	before := sched.Locks()
	f()
	require(sched.Locks() == before, "a lock was taken with a connection idle")
	r.finish()
}

func (r *rig) cycleTwo() {
	first := r.take(context.Background())
	inTurn(r.cycle, first.release)()
}
