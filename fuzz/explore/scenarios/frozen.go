//go:build explore

package main

import (
	"context"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// Lock-freedom of the pool's hot path and its readers. Each scenario has a connection for every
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
	{"frozen/observed", func() {
		r := lockFreePool(2)
		r.pool.Observe(pool.Observer{Acquired: func(time.Duration) {}, Released: func(time.Duration) {}})
		r.withoutLocks(func() { raceFrozen(r.cycle, inTurn(r.cycle, r.cycle)) })
	}, 0, 1},
	{"frozen/low", func() {
		r := newPool(config{MaxConns: 2}, 2)
		low := pool.WithPriority(context.Background(), pool.Low)
		lowCycle := func() { r.take(low).release() }
		r.withoutLocks(func() { raceFrozen(inTurn(r.cycle, lowCycle, lowCycle), func() { r.requireBreaker(wm.CircuitClosed) }) })
	}, 0, 1},
	{"frozen/readers", func() {
		r := lockFreePool(1)
		r.start(r.cycle)
		read := oneOf(r.watermark, func() { r.sample() }, func() { r.requireBreaker(wm.CircuitClosed) })
		r.withoutLocks(func() { raceFrozen(read, inTurn(r.cycle, r.cycle)) })
	}, 0, 1},
	{"frozen/open-breaker", func() {
		r := newPool(config{MaxConns: 1}, 1)
		r.start(r.setBreaker(wm.CircuitOpen))
		r.withoutLocks(func() { raceFrozen(r.keep, r.keep) })
	}, 1, 2},
}

func lockFreePool(size int) *rig {
	r := newPool(config{MaxConns: size}, size)
	oneOf(func() {}, func() { r.pool.Shard(false) }, func() { r.pool.Shard(true) })()
	return r
}

func (r *rig) withoutLocks(f func()) {
	before := sched.Locks()
	f()
	require(sched.Locks() == before, "a lock was taken on a path that should need none")
	r.finish()
}

func (r *rig) cycleTwo() {
	first := r.take(context.Background())
	inTurn(r.cycle, first.release)()
}
