package pool_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func (r *rig) at(p pool.Priority) context.Context { return pool.WithPriority(r.Context(), p) }

func TestWaitersAreServedAndCountedByPriority(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
		l := r.take()
		var observed []string
		r.Observe(pool.Observer{
			AcquiredWith: func(p pool.Priority, waited time.Duration) { observed = append(observed, fmt.Sprint(p, " ", waited)) },
			Shed: func(p pool.Priority, waited time.Duration) {
				observed = append(observed, fmt.Sprint("shed ", p, " ", waited))
			},
		})
		low, leaver, normal, high := r.askWith(r.at(pool.Low)), r.askWith(r.at(pool.Low)), r.askWith(r.at(99)), r.askWith(r.at(pool.High))
		r.equal("Low waiters", r.Stats().ByPriority[pool.Low].Waiting, 2)
		for _, next := range []*caller{high, normal, low} {
			r.pass(ms)
			l.Release()
			r.equal("the next by priority is served", next.served(), true)
			l = next.lease
			leaver.cancel()
		}
		r.equal("observed", fmt.Sprint(observed), "[high 1ms shed low 1ms normal 2ms low 3ms]")
		s := r.Stats()
		r.equal("High", s.ByPriority[pool.High], pool.PriorityStats{Waits: 1, WaitTime: ms})
		r.equal("Low", s.ByPriority[pool.Low], pool.PriorityStats{Waits: 1, WaitTime: 3 * ms, Shed: 1})
	})
}

func TestLowStopsAtTheHighMark(t *testing.T) {
	for _, c := range []struct {
		limit, want int
		highMark    float64
	}{{1, 1, 0}, {2, 1, 0}, {4, 3, 0}, {10, 8, 0}, {14, 12, 0}, {50, 40, 0}, {10, 5, 50}} {
		bubble(t, config{MaxConns: c.limit, Controller: wm.Config{HighMark: c.highMark}}, behaviour{}, func(r *rig) {
			r.warm(c.limit)
			waits := r.Stats().Waits
			for range c.want {
				r.equal("Low is served", r.askWith(r.at(pool.Low)).served(), true)
			}
			r.equal("waits", r.Stats().Waits, waits)
			_, err := r.TryAcquire(r.at(pool.Low))
			r.is(err, pool.ErrNoneIdle)
			last := r.askWith(r.at(pool.Low))
			r.expect(c.want, c.limit-c.want, 1)
			r.hold(c.limit - c.want)
			last.cancel()
		})
	}
}

func TestAFullQueueTurnsAwayTheLowestPriority(t *testing.T) {
	bubble(t, config{MaxConns: 1, MaxWaiters: 2}, behaviour{}, func(r *rig) {
		r.take()
		low, normal, high := r.askWith(r.at(pool.Low)), r.ask(), r.askWith(r.at(pool.High))
		r.is(low.wait().err, pool.ErrQueueFull)
		r.is(r.ask().wait().err, pool.ErrQueueFull)
		r.equal("the others still wait", normal.done() || high.done(), false)
	})
}

func TestNoPriorityStarves(t *testing.T) {
	// With 9 workers of a higher priority nobody else waits, but the pool stays above the high mark.
	for _, workers := range [][3]int{{30, 30, 30}, {0, 30, 30}, {30, 0, 30}, {30, 30, 0}, {9, 0, 30}, {0, 9, 1}} {
		bubble(t, config{MaxConns: 10}, behaviour{}, func(r *rig) {
			const lasts = 5 * time.Second
			var results [3]func() load.Results
			for p, n := range workers {
				results[p] = meanwhile(r, func() load.Results {
					return load.Start(time.Hour).Callers(r.at(pool.Priority(p)), n, 0, lasts, r.queries(uniform(5*ms, 15*ms)))
				})
			}
			r.pass(lasts)
			all := int(r.Stats().Acquires)
			for p, n := range workers {
				if n > 1 {
					between(r, fmt.Sprint(workers, " loans to ", pool.Priority(p)), len(results[p]().EndedIn(0, lasts)), all/16, all)
				}
				between(r, fmt.Sprint(workers, " longest wait of ", pool.Priority(p)), results[p]().Max(load.Result.Wait), 0, 600*ms)
			}
		})
	}
}

func TestQuickCallersDoNotEarnLowTheirConnections(t *testing.T) {
	bubble(t, config{MaxConns: 10}, behaviour{DialTime: 20 * ms}, func(r *rig) {
		const lasts = 5 * time.Second
		batch := meanwhile(r, func() load.Results {
			return load.Start(time.Hour).Callers(r.at(pool.Low), 50, 0, lasts, r.query(100*ms))
		})
		r.pass(time.Second)
		payments := load.Start(300*ms).Run(r.Context(), load.Even(load.Steady(3000, 3*time.Second)), r.query(ms/2))
		r.equal("longest wait", payments.Max(load.Result.Wait), time.Duration(0))
		between(r, "batch calls", len(batch().EndedIn(0, lasts)), 350, 400)
	})
}

func TestLowLoansThatNeverQueuedCountAgainstAnOverdueTurn(t *testing.T) {
	bubble(t, config{MaxConns: 2}, behaviour{}, func(r *rig) {
		r.warm(2)
		r.take().Release()
		first, err := r.Acquire(r.at(pool.Low)) // It reuses that connection without the queue.
		r.must(err)
		second := r.askWith(r.at(pool.Low))
		for range 50 {
			r.take().Release()
			r.pass(ms)
			r.equal("Low has both connections", second.done(), false)
		}
		first.Release()
		r.equal("the waiter is served", second.served(), true)
	})
}

func TestPrioritiesHoldInEachRouteOfAGroup(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		g, err := pool.NewGroup(pool.GroupConfig[string, int]{
			MaxConns: 10,
			Dial:     func(context.Context, string) (int, error) { return 0, nil },
			Route:    pool.Config[int]{MaxConns: 2, Close: func(int) error { return nil }},
		})
		r.must(err)
		defer g.Close()
		first, err := g.Acquire(r.at(pool.Low), "a")
		r.must(err)
		second := meanwhile(r, func() error {
			l, err := g.Acquire(r.at(pool.Low), "a")
			l.Release()
			return err
		})
		r.pass(time.Second)
		r.equal("Low waiters", g.Stats().ByPriority[pool.Low].Waiting, 1)
		other, err := g.Acquire(r.within(ms), "a")
		r.must(err)
		other.Release()
		first.Release()
		r.must(second())
	})
}

func TestLowWorkIsNoPressureToTheController(t *testing.T) {
	for _, c := range []struct {
		name     string
		capacity int
		rush     time.Duration // of ordinary callers, which starts a search
	}{{"at the ceiling", 10, 0}, {"with room to grow", 20, 0}, {"after a rush", 10, 3 * time.Second}} {
		cfg := config{MaxConns: 10, MaxCapacity: c.capacity, Controller: wm.Config{TripOnQueue: c.rush == 0}}
		cfg.Controller.HighMark = 80
		bubble(t, cfg, behaviour{DialTime: 20 * ms}, func(r *rig) {
			const settled, lasts = 8 * time.Second, 16 * time.Second
			batch := meanwhile(r, func() load.Results {
				return load.Start(time.Hour).Callers(r.at(pool.Low), 50, 0, lasts, r.queries(uniform(50*ms, 150*ms)))
			})
			meanwhile(r, func() load.Results { return load.Start(time.Hour).Callers(r.Context(), 30, 0, c.rush, r.query(50*ms)) })
			payments := load.Start(300*ms).Run(r.Context(), load.Even(load.Steady(300, lasts)), r.query(ms))
			between(r, c.name+": longest wait", payments.EndedIn(settled, lasts).Max(load.Result.Wait), 0, 0)
			between(r, c.name+": batch calls", len(batch().EndedIn(settled, lasts)), 600, 680)
		})
	}
}

func TestLowWaitersAtTheMarkAreNoOutage(t *testing.T) {
	for _, accepted := range []int32{8, 9} {
		bubble(t, config{}, behaviour{}, func(r *rig) {
			var dials atomic.Int32
			p, err := pool.New(pool.Config[int]{MaxConns: 10, Close: func(int) error { return nil }, Dial: func(context.Context) (int, error) {
				if time.Sleep(ms); dials.Add(1) > accepted {
					return 0, errors.New("refused")
				}
				return 0, nil
			}})
			r.must(err)
			defer p.Close()
			var batch []func() error
			for range 16 {
				batch = append(batch, meanwhile(r, func() error {
					l, err := p.Acquire(r.at(pool.Low))
					time.Sleep(30 * time.Second)
					l.Release()
					return err
				}))
			}
			r.pass(20 * time.Second)
			r.equal("the breaker", p.Stats().Circuit, wm.CircuitClosed)
			between(r, "dials", int(dials.Load()), 10, 32)
			for _, result := range batch {
				r.must(result())
			}
		})
	}
}

func TestLowWaitersAtTheMarkTakeNothingFromOtherRoutes(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		g, err := pool.NewGroup(pool.GroupConfig[pool.Priority, int]{
			MaxConns: 18,
			Dial:     func(context.Context, pool.Priority) (int, error) { time.Sleep(10 * ms); return 0, nil },
			Route:    pool.Config[int]{MaxConns: 10, DisableController: true, Close: func(int) error { return nil }},
		})
		r.must(err)
		defer g.Close()
		work := func(p pool.Priority) load.Results {
			return load.Start(time.Hour).Callers(r.at(p), 20, 0, 5*time.Second, func(ctx context.Context, _ func()) error {
				l, err := g.Acquire(ctx, p)
				time.Sleep(50 * ms)
				l.Release()
				return err
			})
		}
		low := meanwhile(r, func() load.Results { return work(pool.Low) })
		between(r, "calls of the other route", len(work(pool.Normal)), 980, 1020)
		low()
		between(r, "dials", g.Stats().Dials, 18, 24)
	})
}

func TestAResetDuringDialsKeepsLowAtTheMark(t *testing.T) {
	bubble(t, config{MaxConns: 10}, behaviour{DialTime: 20 * ms}, func(r *rig) {
		r.askMany(2)
		var low []*caller
		for range 12 {
			low = append(low, r.askWith(r.at(pool.Low)))
		}
		r.Reset()
		r.pass(time.Second)
		r.expect(8, 2, 6)
		for _, c := range low {
			c.cancel()
		}
	})
}
