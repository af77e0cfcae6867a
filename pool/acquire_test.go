package pool_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
)

func TestAcquireAndReleaseAllocateNothing(t *testing.T) {
	for name, cfg := range map[string]config{
		"Default":   {MaxConns: 8, Controller: controlled},
		"Preset":    pool.PaymentsSQL[conn](),
		"PingAfter": {MaxConns: 8, PingAfter: time.Second},
		"Prepare":   {MaxConns: 8, Prepare: func(context.Context, conn) (bool, error) { return true, nil }},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, cfg, behaviour{}, func(r *rig) {
				r.warm(4)
				r.pass(ms)
				ctx := r.within(time.Hour)
				for held := 1; held <= 3; held++ {
					r.equal("allocations", testing.AllocsPerRun(1000, func() {
						var leases [3]lease
						for i := range held {
							leases[i], _ = r.Acquire(ctx)
						}
						releaseAll(leases[:held])
					}), 0.0)
				}
			})
		})
	}
}

func TestNothingIsDialledBeforeItIsNeeded(t *testing.T) {
	bubble(t, config{Controller: controlled, MaxLifetime: time.Minute, Heartbeat: time.Second}, behaviour{}, func(r *rig) {
		r.pass(time.Hour)
		r.equal("traffic", r.seen(), fakeconn.Counts{})
	})
}

func TestAnUnusedPoolCausesNoTraffic(t *testing.T) {
	bubble(t, config{MaxConns: 8, MinIdle: 2, Controller: controlled}, behaviour{}, func(r *rig) {
		r.warm(5)
		r.pass(10 * time.Minute)
		before := r.seen()
		r.pass(time.Hour)
		r.equal("traffic", r.seen(), before)
	})
}

func TestADoneContextFailsAcquireBesideAnIdleConnection(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		r.warm(1)
		r.warm(1)
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		r.equal("error", r.askWith(ctx).err, context.Canceled)
		r.is(r.askWith(r.within(-1)).err, context.DeadlineExceeded, pool.ErrTimeout)
		r.expect(0, 1, 0)
	})
}

func TestAcquireReturnsTheConnectionReleasedLast(t *testing.T) {
	bubble(t, config{MaxConns: 6, MinIdle: 1, Heartbeat: time.Second}, behaviour{PingTime: ms}, func(r *rig) {
		for round := range 12 {
			leases := r.hold(4)
			leases[3], leases[round%4] = leases[round%4], leases[3]
			releaseAll(leases)
			r.Stats()
			r.ResetPeak()
			r.pass(time.Duration(round)*time.Second + 60*ms)
			r.equal("connection", r.warm(1)[0].ID, leases[3].Value().ID)
		}
	})
}

const stormCalls = 5000

// storm has every processor fight over the pool, and returns once that is over.
func (r *rig) storm(goroutines int) {
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() {
			for range stormCalls {
				l, _ := r.Acquire(r.Context())
				l.Release()
			}
		})
	}
	wg.Wait()
}

func TestTheConnectionReleasedLastComesBackOnAnyProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	bubble(t, config{MaxConns: 8}, behaviour{}, func(r *rig) {
		r.warm(8)
		r.storm(8)
		r.pass(10 * ms)
		want := r.warm(3)[2]

		// Each turn runs beside the goroutine before it, and so on another processor.
		for range 200 {
			var got atomic.Pointer[fakeconn.Conn]
			go func() {
				l, _ := r.Acquire(r.Context())
				l.Release()
				got.Store(l.Value())
			}()
			for spins := 0; got.Load() == nil; spins++ {
				if spins > 100_000 {
					runtime.Gosched()
				}
			}
			r.equal("connection", got.Load().ID, want.ID)
		}
	})
}

func TestAnEndedLeaseCannotTouchTheNextBorrower(t *testing.T) {
	endings := map[string]func(lease){
		"Release": lease.Release,
		"Destroy": lease.Destroy,
		"Fail":    func(l lease) { l.Fail(errors.New("broken")) },
		"Detach":  lease.Detach,
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
				stale := r.take()
				endAgain := func() {
					for _, again := range endings {
						again(stale)
						again(lease{})
					}
				}
				if end(stale); name == "Detach" {
					r.must(stale.Value().Close())
				}
				endAgain()
				next := r.take()
				r.equal("reused", next.Value() == stale.Value(), name == "Release")
				r.ask()
				endAgain()
				r.expect(1, 0, 1)
				r.must(next.Value().Use(r.Context(), ms))
			})
		})
	}
}

func TestDetachFreesTheSlotAndLeavesTheConnectionOpen(t *testing.T) {
	bubble(t, config{MaxConns: 1, MaxCapacity: 2, MaxLifetime: time.Minute}, behaviour{}, func(r *rig) {
		l, waiter := r.take(), r.ask()
		l.Detach()
		r.must(waiter.wait().err)
		waiter.Release()
		r.pass(time.Hour)
		r.Close()
		r.must(l.Value().Close())
	})
}

func TestAClosingConnectionCountsAgainstTheLimit(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{CloseTime: time.Second}, func(r *rig) {
		start := time.Now()
		r.take().Destroy()
		r.equal("time in Destroy", time.Since(start), time.Duration(0))
		r.equal("closing", r.Stats().Closing, 1)
		r.equal("wait", r.ask().wait().waited, time.Second)
	})
}

func TestAcquireIdleTakesAllIdleConnectionsAndNoOthers(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{}, func(r *rig) {
		r.equal("leases from an empty pool", len(r.AcquireIdle(r.Context())), 0)
		r.warm(4)
		r.take()
		leases := r.AcquireIdle(r.Context())
		r.expect(4, 0, 0)
		releaseAll(leases)
		r.expect(1, 3, 0)
		r.equal("acquires", r.Stats().Acquires, int64(5))
	})
}

func TestMaintenanceDoesNotChangeWhichConnectionWasReleasedLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The one released last answers last, and a refill comes after that.
		r := newRig(t, config{MaxConns: 3, MinIdle: 3, Ping: func(ctx context.Context, c conn) error {
			return c.Use(ctx, time.Duration(c.ID)*ms)
		}}, behaviour{DialTime: 10 * ms})
		leases := r.hold(3)
		slices.SortFunc(leases, func(a, b lease) int { return a.Value().ID - b.Value().ID })
		releaseAll(leases[:2])
		leases[2].Fail(fakeconn.ErrKilled)
		r.pass(2 * time.Second)
		r.equal("connection", r.take().Value().ID, 2)
	})
}

func TestTryAcquireLendsWhatIsIdleAndNeitherWaitsNorDials(t *testing.T) {
	bubble(t, config{MaxConns: 2}, behaviour{}, func(r *rig) {
		first := r.take()
		_, err := r.TryAcquire(r.Context())
		r.is(err, pool.ErrNoneIdle)
		first.Release()
		again, err := r.TryAcquire(r.Context())
		r.must(err)
		defer again.Release()
		r.equal("the connection", again.Value(), first.Value())
		r.equal("dials", r.seen().Dials, 1)
	})
}
