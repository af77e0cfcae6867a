package pool_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/pool"
)

// loseACaller has callers with a second each hold the one connection for d, until one is cut off.
func (r *rig) loseACaller(d time.Duration) {
	results := load.Start(time.Second).Run(r.Context(), load.Burst(int(time.Second/d)+1), r.query(d))
	r.equal("callers cut off", len(results.Failed()), 1)
}

func TestAWaiterThatCannotFinishIsPassedOverOnceOneLikeItHasFailed(t *testing.T) {
	for _, failed := range []bool{false, true} {
		bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
			var observed []time.Duration
			r.Observe(pool.Observer{Shed: func(_ pool.Priority, waited time.Duration) { observed = append(observed, waited) }})
			if failed {
				r.loseACaller(95 * ms)
			}
			l := r.take()
			late := r.askWith(r.within(time.Second))
			r.pass(950 * ms)
			timely := r.askWith(r.within(time.Second))
			l.Release()
			r.equal("the timely waiter is served", timely.served(), failed)
			if failed {
				r.is(late.wait().err, pool.ErrTimeout)
				r.equal("wait", late.waited, time.Second)
				r.equal("shed", r.Stats().Shed, int64(1))
				r.equal("observed", fmt.Sprint(observed), "[1s]")
			}
			late.wait().Release()
		})
	}
}

func TestAWaiterIsPassedOverOnlyInFavourOfAnother(t *testing.T) {
	for late := 1; late <= 3; late++ {
		bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
			r.loseACaller(95 * ms)
			l := r.take()
			for range late {
				r.askWith(r.within(time.Second))
			}
			r.pass(990 * ms)
			l.Release()
			r.expect(1, 0, late-1)
		})
	}
}

func TestQuickLookupsAreNotStarvedBesideSlowReports(t *testing.T) {
	for _, lookups := range []float64{10, 50, 500} {
		t.Run(fmt.Sprint(lookups, "PerSecond"), func(t *testing.T) {
			bubble(t, config{MaxConns: 8}, behaviour{}, func(r *rig) {
				// Seven and a half of the eight connections go on reports.
				reports := meanwhile(r, func() load.Results {
					return load.Start(time.Minute).Run(r.Context(), load.Even(load.Steady(3.75, 20*time.Second)), r.query(2*time.Second))
				})
				results := r.offer(lookups, 20*time.Second, 500*ms, r.query(ms))
				r.equal("failed lookups", len(results.Failed()), 0)
				r.equal("failed reports", len(reports().Failed()), 0)
			})
		})
	}
}

// A lookup's turn comes within its deadline, so first in, first out would serve them all.
func TestLookupsThatBeginBehindAQueueOfReportsAreServed(t *testing.T) {
	bubble(t, config{MaxConns: 40}, behaviour{}, func(r *rig) {
		reports := meanwhile(r, func() load.Results {
			return load.Start(time.Minute).Callers(r.Context(), 43, 0, 40*time.Second, r.queries(uniform(1500*ms, 2500*ms)))
		})
		r.pass(20 * time.Second)
		results := r.offer(20, 15*time.Second, time.Second, r.query(ms))
		between(r, "failed lookups", len(results.Failed()), 0, len(results)/10)
		r.equal("failed reports", len(reports().Failed()), 0)
	})
}

func TestWaitersWithoutADeadlineAreServedDuringOverload(t *testing.T) {
	for _, lifo := range []bool{false, true} {
		t.Run(fmt.Sprint("LIFO=", lifo), func(t *testing.T) {
			bubble(t, config{MaxConns: 4, LIFO: lifo}, behaviour{}, func(r *rig) {
				meanwhile(r, func() load.Results { return r.offer(400, 10*time.Second, 200*ms, r.query(20*ms)) })
				r.pass(time.Second)
				// One with a distant deadline must not shield those behind it from their turn.
				go func() { _ = r.query(ms)(r.within(time.Hour), func() {}) }()
				r.pass(ms)
				results := load.Start(time.Hour).Run(r.Context(), load.Even(load.Steady(10, 2*time.Second)),
					func(_ context.Context, acquired func()) error { return r.query(20*ms)(r.Context(), acquired) })
				between(r, "longest wait", results.Max(load.Result.Wait), 0, 1500*ms)
			})
		})
	}
}

func TestTheQueueForgetsSlowHoldsOnceTheServerRecovers(t *testing.T) {
	bubble(t, config{MaxConns: 4}, behaviour{}, func(r *rig) {
		r.offer(8, 30*time.Second, 5*time.Second, r.query(time.Second))
		patient := meanwhile(r, func() load.Results {
			return load.Start(time.Minute).Callers(r.Context(), 6, 0, 5*time.Second, r.query(5*ms))
		})
		results := r.offer(100, 5*time.Second, 200*ms, r.query(5*ms))
		r.equal("failures", len(results.Failed())+len(patient().Failed()), 0)
	})
}

// undated hides from the pool that a context can end, which leaves it with first in, first out.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }
func (undated) Done() <-chan struct{}       { return nil }

// queriesInOrder is queries for callers whom the pool serves in order of arrival.
func (r *rig) queriesInOrder(hold func() time.Duration) load.Request {
	return func(ctx context.Context, acquired func()) error {
		l, err := r.Acquire(undated{ctx})
		if err != nil {
			return err
		}
		defer l.Release()
		acquired()
		if err = ctx.Err(); err != nil {
			return err
		}
		if err = l.Value().Use(ctx, hold()); err != nil {
			l.Fail(err)
		}
		return err
	}
}

// Each workload has a standing queue that first in, first out copes with.
func TestPassingOverFailsNoMoreCallersThanPlainOrder(t *testing.T) {
	const lasts = 5 * time.Second
	type requests = func(hold func() time.Duration) load.Request
	queueFor := func(r *rig, wait time.Duration, request load.Request) load.Results {
		return load.Start(200*ms).Callers(r.Context(), int(4*wait/(5*ms)), 0, lasts, request)
	}
	fixed := holdShapes["Fixed"]
	for name, workload := range map[string]func(*rig, requests) load.Results{
		"ALongQueue": func(r *rig, queries requests) load.Results { return queueFor(r, 140*ms, queries(uniform(2*ms, 8*ms))) },
		"OneInTenSlow": func(r *rig, queries requests) load.Results {
			return queueFor(r, 130*ms, queries(holdShapes["OneInTenSlow"](5*ms)))
		},
		"BesideReports": func(r *rig, queries requests) load.Results {
			meanwhile(r, func() load.Results {
				return load.Start(time.Minute).Callers(r.Context(), 1, 0, lasts, queries(fixed(300*ms)))
			})
			return queueFor(r, 100*ms, queries(fixed(5*ms)))
		},
		"AfterOneReportTimedOut": func(r *rig, queries requests) load.Results {
			load.Start(30*time.Second).Run(r.Context(), load.Burst(1), queries(fixed(time.Minute)))
			return queueFor(r, 130*ms, queries(fixed(5*ms)))
		},
		"Bursts": func(r *rig, queries requests) (results load.Results) {
			for range 10 {
				results = append(results, load.Start(200*ms).Run(r.Context(), load.Burst(140), queries(uniform(ms, 9*ms)))...)
			}
			return results
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var plain int
			bubble(t, config{MaxConns: 4}, behaviour{DialTime: ms}, func(r *rig) {
				plain = len(workload(r, r.queriesInOrder).Failed())
			})
			bubble(t, config{MaxConns: 4}, behaviour{DialTime: ms}, func(r *rig) {
				results := workload(r, r.queries)
				between(r, fmt.Sprint("failures in ", len(results)), len(results.Failed()), 0, plain+len(results)/200)
			})
		})
	}
}
