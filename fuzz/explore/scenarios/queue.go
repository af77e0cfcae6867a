//go:build explore

package main

import (
	"context"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
)

// These are the scenarios of priorities, shedding and a cap on loans.
var queueScenarios = []scenario{
	{"queue/cap-race", func() {
		r := cappedPool(2, 1)
		r.race(r.keep, oneOf(r.keep, r.cycle))
		require(r.peak <= 1, "%d loans were out under a cap of 1", r.peak)
		r.finishCapped()
	}, 2, 3},
	{"queue/cap-release", func() {
		r := cappedPool(2, 1)
		r.race(r.hold(1)[0].release, r.keep, oneOf(r.watermark, r.keep))
		require(r.peak <= 1, "%d loans were out under a cap of 1", r.peak)
		r.finishCapped()
	}, 1, 2},
	// A reader takes the idle slot out of the count in two steps, between which the count is too high.
	{"queue/cap-reader", func() {
		r := cappedPool(2, 1)
		r.race(inTurn(r.cycle, func() { sched.Go(r.keep) }, r.watermark))
		require(len(r.loans) == 1, "a caller sleeps below the cap")
		r.finishCapped()
	}, 2, 3},
	{"queue/low-reader", func() {
		r := newPool(config{MaxConns: 2}, 2)
		r.mostLent = 1
		r.race(inTurn(r.cycle, func() { sched.Go(r.keepAt(pool.Low)) }, r.watermark))
		require(len(r.loans) == 1, "a Low caller sleeps below the mark")
		r.finishCapped()
	}, 2, 3},
	{"queue/cap-waiter", func() {
		r := cappedPool(2, 1)
		r.race(r.keep, r.keepAt(pool.Low)) // The Low caller goes straight to the queue.
		require(r.peak <= 1, "%d loans were out under a cap of 1", r.peak)
		r.finishCapped()
	}, 3, 3},
	{"queue/cap-moves", func() {
		r := cappedPool(2, 1)
		l := r.hold(1)[0]
		r.race(r.keep, r.capLoans(2), oneOf(l.release, r.watermark))
		r.finishCapped()
	}, 1, 2},
	{"queue/low-race", func() {
		r := newPool(config{MaxConns: 2}, 2)
		r.mostLent = 1
		r.race(r.keepAt(pool.Low), r.keepAt(pool.Low))
		require(len(r.loans) == 1, "Low callers hold %d connections of 2", len(r.loans))
		r.finishCapped()
	}, 1, 2},
	{"queue/low-release", func() {
		r := newPool(config{MaxConns: 2}, 2)
		r.mostLent = 1
		r.race(r.hold(1)[0].release, r.keepAt(pool.Low), oneOf(r.watermark, r.cycle))
		r.finishCapped()
	}, 1, 2},
	{"queue/low-reuse", func() {
		r := lockFreePool(2)
		r.mostLent = 1
		r.race(inTurn(r.cycle, r.keepAt(pool.Low)), inTurn(oneOf(func() {}, r.cycle), r.keepAt(pool.Low)))
		require(len(r.loans) == 1, "Low callers hold %d connections of 2", len(r.loans))
		r.finishCapped()
	}, 1, 2},
	{"queue/low-reuse-displaced", func() {
		r := newPool(config{MaxConns: 3}, 3)
		r.mostLent = 2
		low, l := r.keepAt(pool.Low), r.hold(1)[0]
		others := func() { sched.Go(inTurn(func() { sched.Go(inTurn(low, low)) }, l.release)) }
		r.race(inTurn(r.cycle, others, low))
		require(len(r.loans) == 2, "Low callers hold %d connections of 3", len(r.loans))
		r.finishCapped()
	}, 2, 3},
	{"queue/low-reuse-spinner", func() {
		r := newPool(config{MaxConns: 2}, 0)
		r.mostLent = 1
		r.hold(1)
		r.rapidQueue(r.keepAt(pool.Low))
		// The resize serves the queue while the spinner is still awake.
		running := func() { sched.Go(inTurn(r.cycle, r.keepAt(pool.Low))) }
		r.race(inTurn(r.loans[0].release, r.loans[1].release, running, r.resize(2)))
		require(len(r.loans) == 1, "Low callers hold %d connections of 2", len(r.loans))
		r.finishCapped()
	}, 1, 2},
	{"queue/low-last", func() {
		r := newPool(config{MaxConns: 1}, 0)
		served := false
		l := r.rapidQueue(inTurn(r.keep, func() { served = true }))
		r.race(inTurn(l.release, r.keepAt(pool.Low)))
		require(served, "a Low caller overtook a waiter")
		r.finish()
	}, 1, 3},
	{"queue/high-first", func() {
		r := newPool(config{MaxConns: 1}, 1)
		l := r.hold(1)[0]
		keep, cancel := r.cancellable()
		r.start(keep)
		served := false
		r.start(inTurn(r.keepAt(pool.High), func() { served = true }))
		r.race(l.release, cancel, r.keep)
		require(served, "a High waiter was overtaken")
		r.finish()
	}, 1, 2},
	{"queue/high-displaces", func() {
		r := newPool(config{MaxConns: 1, MaxWaiters: 1}, 1)
		l := r.hold(1)[0]
		r.start(r.keepAt(pool.Low))
		var high *loan
		ctx := pool.WithPriority(context.Background(), pool.High)
		r.race(l.release, func() { high = r.take(ctx) })
		r.releaseAll()
		require(high != nil, "a High caller was turned away for a Low one")
		r.finish()
	}, 1, 2},
	{"queue/passed-over-leaves", func() {
		r, l := losingPool()
		late := r.join()
		r.start(advance(cancelAfter))
		fresh := r.join()
		r.race(l.release, oneOf(late.cancel, r.stats))
		require(fresh.loan != nil, "the turn went to a caller who was about to leave")
		r.finish()
	}, 1, 2},
	{"queue/passed-over-stays", func() {
		r, l := losingPool()
		patient := r.join()
		r.start(advance(cancelAfter))
		fresh := r.join()
		r.start(l.release)
		r.start(advance(2 * cancelAfter))
		r.join()
		r.race(fresh.loan.release, r.stats)
		require(patient.loan != nil, "a caller who outwaits those who cancel has lost its place")
		r.finish()
	}, 1, 2},
	{"queue/hook-spinners", func() {
		r := newPool(config{MaxConns: 2, AfterRelease: (*conn).works}, 0)
		r.hold(1)
		r.rapidQueue(r.keep, r.keep)
		r.play(inTurn(r.loans[0].release, r.loans[1].release), oneOf(func() {}, r.cycle))
	}, 1, 2},
	{"queue/hook-worker-dismissed", func() {
		r := newPool(config{MaxConns: 1, AfterRelease: (*conn).works, SweepPeriod: time.Second}, 1)
		r.race(advance(time.Second), inTurn(r.cycle, r.keep))
		r.start(advance(time.Second))
		require(sched.Others() == 0, "a pool at rest keeps %d goroutines", sched.Others())
		r.finish()
	}, 1, 2},
	{"queue/hook-blocks", func() {
		// The first connection's hook waits for the second's.
		calls := 0
		r := newPool(config{MaxConns: 2, AfterRelease: func(*conn) bool {
			calls++
			sched.Await(func() bool { return calls >= 2 })
			return true
		}}, 0)
		held := r.hold(2)
		r.race(held[0].release, held[1].release)
		require(calls == 2, "a hook that blocks holds up another")
		r.finish()
	}, 2, 3},
}

func (r *rig) keepAt(p pool.Priority) func() {
	ctx := pool.WithPriority(context.Background(), p)
	return func() { r.take(ctx) }
}

// cappedPool has more connections idle than it may lend.
func cappedPool(open, limit int) *rig {
	r := newPool(config{MaxConns: open}, open)
	r.start(r.capLoans(limit))
	r.peak = 0
	return r
}

func (r *rig) capLoans(limit int) func() {
	return func() {
		must(r.pool.CapLoans(limit))
		r.limit, r.mostLent = limit, limit
	}
}

// finishCapped is finish for a pool that keeps some waiters from its idle connections.
func (r *rig) finishCapped() {
	r.releaseAll()
	r.start(r.resize(r.cfg.MaxConns))
	r.mostLent = 0
	r.finish()
}

// A waiter is a call that can be cancelled, and the loan that it got.
type waiter struct {
	cancel func()
	loan   *loan
}

func (r *rig) join() *waiter {
	ctx, cancel := sched.WithCancel(context.Background())
	w := &waiter{cancel: cancel}
	r.start(func() { w.loan = r.take(ctx) })
	return w
}

const cancelAfter = 10 * time.Millisecond

// losingPool returns a pool whose one connection is held. It has seen a cancellation cut off
// a caller's work, and another end a wait of cancelAfter.
func losingPool() (*rig, *loan) {
	r := newPool(config{MaxConns: 1}, 1)
	l := r.hold(1)[0]
	cutOff := r.join()
	r.start(l.release)
	r.start(advance(cancelAfter / 5))
	r.start(inTurn(cutOff.cancel, cutOff.loan.destroy))
	l = r.hold(1)[0]
	lost := r.join()
	r.start(advance(cancelAfter))
	r.start(lost.cancel)
	return r, l
}
