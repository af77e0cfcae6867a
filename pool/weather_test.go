package pool_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomConfig(random *rand.Rand) config {
	size := oneOf(random, 1, 2, 3, 8)
	return config{
		MaxConns:       size,
		MaxCapacity:    size + oneOf(random, 0, 0, 4),
		MinIdle:        oneOf(random, 0, 0, 1, size),
		MinConns:       oneOf(random, 0, 0, size),
		AcquireTimeout: oneOf(random, 0, 0, 3*time.Second),
		MaxWaiters:     oneOf(random, 0, 0, 20),
		LIFO:           oneOf(random, false, false, true),
		MaxIdleTime:    oneOf(random, 0, 700*ms),
		MaxLifetime:    oneOf(random, 0, 3*time.Second),
		Heartbeat:      oneOf(random, 0, 2*time.Second),
		PingAfter:      oneOf(random, 0, time.Second),
		Controller:     oneOf(random, wm.Config{}, controlled, wm.Config{TripOnTimeouts: true, TripAfter: time.Second}),
		DisableBreaker: oneOf(random, false, true),
		AfterRelease:   oneOf(random, nil, nil, func(conn) bool { time.Sleep(ms); return true }),
	}
}

func (r *rig) changeTheWeather(random *rand.Rand) {
	r.server.Set(behaviour{
		DialTime:  oneOf(random, 0, 5*ms, 5*ms, 300*ms, 2*time.Second, fakeconn.Forever),
		PingTime:  oneOf(random, 0, 50*ms),
		CloseTime: oneOf(random, 0, 200*ms),
		DialErr:   oneOf(random, nil, nil, nil, fakeconn.ErrRefused, fakeconn.ErrPassword),
		MaxConns:  oneOf(random, 0, 0, 2),
	})
	oneOf(random, func() {}, r.Reset, r.Recheck,
		func() { r.server.Each(conn.Kill) },
		func() { r.server.Each(conn.Silence) },
		func() { r.drain(0) },
		func() { _, _ = r.ResizePool(r.Context(), 1+random.IntN(8)) },
	)()
}

func TestThePoolRecoversFromAnyWeather(t *testing.T) {
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("Seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			cfg := randomConfig(random)
			bubble(t, cfg, behaviour{}, func(r *rig) {
				const lasts = 8 * time.Second
				r.warm(1) // a first dial with nothing to be measured against gets all of DialTimeout
				rate, deadline := oneOf(random, 1.0, 30), oneOf(random, 100*ms, 2*time.Second)
				meanwhile(r, func() load.Results { return r.offer(rate, lasts, deadline, r.queries(uniform(0, 60*ms))) })
				patient := meanwhile(r, func() load.Results {
					return r.offer(1, lasts, time.Hour, func(ctx context.Context, _ func()) error {
						l, err := r.Acquire(undated{ctx})
						l.Release()
						return err
					})
				})
				for start := time.Now(); time.Since(start) < lasts; time.Sleep(time.Duration(random.IntN(2000)) * ms) {
					r.changeTheWeather(random)
				}
				r.server.Set(behaviour{DialTime: 5 * ms})
				r.server.Each(conn.Kill)
				r.Recheck()

				between(r, "when the last caller without a deadline returned", patient().Max(load.Result.End), 0, lasts+20*time.Second)
				r.pass(15 * time.Second)
				r.offer(10, 5*time.Second, time.Second, r.query(ms))
				r.equal("failures in fair weather", len(r.offer(10, 2*time.Second, time.Second, r.query(ms)).Failed()), 0)
				r.circuitIs(wm.CircuitClosed)

				r.pass(65 * time.Second)
				r.atRestWithItsMinimums(cfg)
			})
		})
	}
}

func (r *rig) atRestWithItsMinimums(cfg config) {
	r.Helper()
	var s pool.Stats
	// Expiry may be replacing a connection just now.
	for range 100 {
		s = r.Stats()
		if s.ActiveConnections+s.WaitingRequests+s.Opening+s.Closing == 0 && s.IdleConnections == r.seen().Size &&
			s.IdleConnections >= min(max(cfg.MinIdle, cfg.MinConns), s.MaxConnections) {
			return
		}
		r.pass(7 * ms)
	}
	r.Errorf("a pool of %+v came to rest as %+v", cfg, s)
}
