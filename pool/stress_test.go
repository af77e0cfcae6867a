package pool_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

var stressConfigs = map[string]config{
	"OneConnection": {MaxConns: 1, SweepPeriod: time.Hour},
	"NoSweep":       {MaxConns: 3, MaxCapacity: 6, SweepPeriod: time.Hour},
	"LIFO":          {MaxConns: 2, MaxCapacity: 4, LIFO: true, MaxWaiters: 6, AcquireTimeout: 3 * ms},
	"Maintained": {
		MaxConns: 4, MaxCapacity: 8, MinIdle: 1, MinConns: 2, MaxIdleTime: ms, MaxLifetime: 5 * ms,
		Heartbeat: 2 * ms, PingAfter: ms, LeakThreshold: ms,
		Controller: wm.Config{Interval: ms, Sustain: ms, GrowCooldown: ms, UnusedFor: ms, ShrinkCooldown: ms, StablePeriod: ms},
	},
	"Hooked": {
		MaxConns: 3, MaxCapacity: 5,
		ShouldPing:   func(context.Context, conn, time.Duration) bool { return rand.N(20) == 0 },
		Prepare:      func(ctx context.Context, c conn) (bool, error) { return c.Use(ctx, 0) == nil && rand.N(50) > 0, nil },
		AfterRelease: func(c conn) bool { return c.Use(context.Background(), 0) == nil && rand.N(50) > 0 },
	},
}

// borrowAtRandom makes one call, and reports whether the pool is still open.
func (r *rig) borrowAtRandom(random *rand.Rand) bool {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	if random.IntN(16) == 0 {
		defer time.AfterFunc(time.Duration(random.IntN(100))*time.Microsecond, cancel).Stop()
	}
	l, err := r.Acquire(ctx)
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r.Errorf("a caller was forgotten: %v", err)
		}
		runtime.Gosched()
		return !errors.Is(err, wm.ErrPoolClosed) && !r.Failed()
	}
	if random.IntN(4) == 0 {
		runtime.Gosched()
	}
	if err := l.Value().Use(ctx, 0); err != nil {
		l.Fail(err)
	}
	switch random.IntN(100) {
	case 0:
		l.Destroy()
	case 1:
		go l.Destroy() // races with the release
	}
	l.Release()
	return true
}

func (r *rig) steerAtRandom(random *rand.Rand) {
	ctx := r.Context()
	switch random.IntN(12) {
	case 0:
		_, _ = r.ResizePool(ctx, 1+random.IntN(r.Stats().MaxCapacity))
	case 1:
		_, _ = r.DrainIdleConnections(ctx, random.IntN(2))
	case 2:
		r.Reset()
	case 3:
		r.Recheck()
	case 4:
		releaseAll(r.AcquireIdle(ctx))
	case 5:
		r.server.Each(conn.Kill)
	case 6:
		for _, state := range []wm.CircuitState{wm.CircuitOpen, wm.CircuitHalfOpen, wm.CircuitClosed} {
			_ = r.SetCircuitBreaker(ctx, state)
		}
	case 7:
		r.ResetPeak()
	case 8:
		defer r.Observe(pool.Observer{Released: func(time.Duration) {}})()
	case 9:
		r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
		defer r.server.Set(behaviour{})
	default:
		r.Shard()
	}
	for range random.IntN(20) {
		runtime.Gosched()
	}
}

// stress runs borrowers and an operator in real time. The fake server checks for sharing.
func (r *rig) stress(seed uint64, calls int) {
	var (
		borrowers sync.WaitGroup
		made      atomic.Int64
	)
	for i := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, i+1))
		borrowers.Go(func() {
			for made.Add(1) < int64(calls) && r.borrowAtRandom(random) {
			}
			made.Store(int64(calls))
		})
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for steeredAt := int64(0); steeredAt < int64(calls); runtime.Gosched() {
		if now := made.Load(); now >= min(steeredAt+20, int64(calls)) {
			r.steerAtRandom(random)
			steeredAt = now
		} else {
			time.Sleep(10 * time.Microsecond)
		}
	}
	borrowers.Wait()
}

func TestNoConnectionIsSharedAndNoSlotLostUnderStress(t *testing.T) {
	for name, cfg := range stressConfigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg.DisableBreaker = true
			r := newRig(t, cfg, behaviour{})
			r.stress(1, 10_000)

			capacity := r.Stats().MaxCapacity
			r.resize(capacity)
			for ctx, held := r.within(time.Minute), 0; held < capacity; r.must(ctx.Err()) {
				if l, err := r.Acquire(ctx); err == nil {
					t.Cleanup(l.Release)
					held++
				}
			}
			s := r.Stats()
			r.equal("with every connection held", [4]int{s.ActiveConnections, s.IdleConnections, s.WaitingRequests, s.Opening}, [4]int{capacity})
		})
	}
}

func TestCloseRacesWithEverything(t *testing.T) {
	for name, cfg := range stressConfigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(30) {
				r := newRig(t, cfg, behaviour{})
				closed := meanwhile(r, func() fakeconn.Counts {
					time.Sleep(time.Duration(seed) * 50 * time.Microsecond)
					r.Close()
					return r.server.Counts()
				})
				r.stress(seed, 1000)
				r.equal("connections when Close returned", closed().Size, 0)
			}
		})
	}
}

// With nothing else going on, only a release can wake a waiter: a lost wake-up leaves the bubble asleep.
func TestNoWakeUpIsLostUnderContention(t *testing.T) {
	for _, size := range []int{1, 2, 5} {
		bubble(t, config{MaxConns: size, SweepPeriod: time.Hour}, behaviour{}, func(r *rig) {
			start := time.Now()
			for round := range 300 {
				if round == 150 {
					r.Shard()
				}
				var wg sync.WaitGroup
				for range size + 1 + round%4 {
					wg.Go(func() {
						for i := range 1 + round%30 {
							l, _ := r.Acquire(r.Context())
							if i%5 == round%7 {
								runtime.Gosched()
							}
							l.Release()
						}
					})
				}
				wg.Wait()
			}
			r.equal("time asleep", time.Since(start), time.Duration(0))
		})
	}
}
