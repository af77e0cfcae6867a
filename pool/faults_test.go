package pool_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
)

// drawn returns a seeded source of hold times that goroutines can share.
func drawn(draw func(*rand.Rand) float64) func() time.Duration {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(draw(random))
	}
}

func uniform(from, to time.Duration) func() time.Duration {
	return drawn(func(r *rand.Rand) float64 { return float64(from) + r.Float64()*float64(to-from) })
}

// holdShapes are ways in which hold times vary about a mean.
var holdShapes = map[string]func(mean time.Duration) func() time.Duration{
	"Fixed":   func(mean time.Duration) func() time.Duration { return uniform(mean, mean) },
	"Uniform": func(mean time.Duration) func() time.Duration { return uniform(mean/2, mean*3/2) },
	"Exponential": func(mean time.Duration) func() time.Duration {
		return drawn(func(r *rand.Rand) float64 { return r.ExpFloat64() * float64(mean) })
	},
	"OneInTenSlow": func(mean time.Duration) func() time.Duration {
		return drawn(func(r *rand.Rand) float64 {
			if r.IntN(10) == 0 {
				return float64(mean) * 4
			}
			return float64(mean) * 2 / 3
		})
	},
}

// A site is a size and a set of timings. Every fault is tried at each.
type site struct {
	conns      int
	dial, hold time.Duration
}

func atEachSite(t *testing.T, cfg config, test func(*rig, site)) {
	t.Helper()
	for _, s := range []site{{16, 5 * ms, 2 * ms}, {4, 30 * ms, 5 * ms}, {48, ms, 10 * ms}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			cfg.MaxConns, cfg.PingAfter, cfg.DisableBreaker = s.conns, time.Second, true // as under pgx
			bubble(t, cfg, s.healthy(), func(r *rig) { test(r, s) })
		})
	}
}

func (s site) healthy() behaviour { return behaviour{DialTime: s.dial, PingTime: s.dial / 5} }

func (s site) refusing() behaviour {
	return behaviour{DialTime: s.dial / 5, DialErr: fakeconn.ErrRefused}
}

func TestARestartFailsOnlyTheRequestsInFlight(t *testing.T) {
	atEachSite(t, config{AcquireTimeout: 5 * time.Second}, func(r *rig, s site) {
		r.warm(s.conns)
		inFlight := meanwhile(r, func() int {
			time.Sleep(time.Second)
			active := r.Stats().ActiveConnections
			r.server.Set(s.refusing())
			r.server.Each(conn.Kill)
			time.Sleep(300 * ms)
			r.server.Set(s.healthy())
			return active
		})
		results := r.offer(500, 3*time.Second, 10*time.Second, r.query(s.hold))
		// These connections have no socket to watch, so one request may have to find out.
		between(r, "failures", len(results.Failed()), 1, inFlight()+1)
	})
}

func TestThePoolRecoversWhenOpenConnectionsGoSilent(t *testing.T) {
	atEachSite(t, config{}, func(r *rig, s site) {
		r.warm(s.conns)
		r.server.Each(conn.Silence)
		results := r.offer(200, 10*time.Second, 500*ms, r.query(s.hold))
		between(r, "failures", len(results.Failed()), 1, 100)
		between(r, "last failure", results.Failed().Max(load.Result.End), 0, 1500*ms)
		between(r, "first success", results.Served().Min(load.Result.End), 1, time.Second)
	})
}

func TestOneCallerGetsPastIdleConnectionsThatWentSilent(t *testing.T) {
	for _, deadline := range []time.Duration{500 * ms, 5 * time.Second, 30 * time.Second} {
		t.Run(deadline.String(), func(t *testing.T) {
			atEachSite(t, config{}, func(r *rig, s site) {
				r.warm(s.conns)
				r.server.Each(conn.Silence)
				r.pass(2 * time.Second)
				result := load.Start(deadline).Run(r.Context(), load.Burst(1), r.query(s.hold))[0]
				r.must(result.Err)
				between(r, "latency", result.Latency(), 0, max(deadline/2, 400*ms))
			})
		})
	}
}

func TestARefusingServerIsProbedGentlyAndUsedSoonAfterItsReturn(t *testing.T) {
	atEachSite(t, config{}, func(r *rig, s site) {
		const outage = 5 * time.Second
		r.server.Set(s.refusing())
		dials := meanwhile(r, func() int {
			time.Sleep(outage)
			defer r.server.Set(s.healthy())
			return r.server.Counts().Dials
		})
		results := load.Start(time.Minute).Callers(r.Context(), 64, ms, outage+300*ms, r.query(s.hold))
		between(r, "dials", dials(), 40, 55+s.conns)
		between(r, "first success", results.Served().Min(load.Result.End), outage, outage+150*ms)
		r.equal("later failures", len(results.PlannedIn(outage+1, time.Hour).Failed()), 0)
	})
}

func TestNoCallerFailsWhenTheServerAllowsHalfThePool(t *testing.T) {
	atEachSite(t, config{}, func(r *rig, s site) {
		r.server.Set(behaviour{DialTime: s.dial, MaxConns: s.conns / 2})
		results := load.Start(time.Minute).Callers(r.Context(), 2*s.conns, 0, 4*time.Second, r.queries(uniform(s.hold, 4*s.hold)))
		r.equal("failures", len(results.Failed()), 0)
		between(r, "dials", r.seen().Dials, s.conns/2, 100)
	})
}

func TestOverloadKeepsGoodputAndConnections(t *testing.T) {
	const capacity = 2400 // requests that the pool can serve in one run
	for _, s := range []struct {
		conns                int
		dial, hold, deadline time.Duration
		offered              float64
	}{
		{16, 5 * ms, 20 * ms, 200 * ms, 2},
		{4, 30 * ms, 5 * ms, 100 * ms, 4},
		{40, 10 * ms, 100 * ms, time.Second, 1.5},
	} {
		lasts := capacity * s.hold / time.Duration(s.conns)
		for name, shape := range holdShapes {
			t.Run(fmt.Sprint(s, name), func(t *testing.T) {
				t.Parallel()
				bubble(t, config{MaxConns: s.conns}, behaviour{DialTime: s.dial}, func(r *rig) {
					calm := r.offer(0.8*capacity/lasts.Seconds(), lasts, s.deadline, r.queries(shape(s.hold)))
					r.equal("shed below capacity", r.Stats().Shed, int64(0))
					between(r, "failures below capacity", len(calm.Failed()), 0, 2)

					results := r.offer(s.offered*capacity/lasts.Seconds(), lasts, s.deadline, r.queries(shape(s.hold)))
					between(r, "goodput", len(results.EndedIn(0, lasts).Served()), capacity*9/10, len(results))
					// Each connection may be cut off once before the first loss shows, and once when only late callers are left.
					between(r, "connections destroyed", r.seen().Closed, 0, max(50, 2*s.conns))
				})
			})
		}
	}
}

func TestASpikeOfShortRequestsOpensFewConnections(t *testing.T) {
	for _, s := range []struct {
		site
		requests int
	}{{site{5, 150 * ms, 2 * ms}, 50}, {site{2, 500 * ms, 5 * ms}, 30}, {site{10, 60 * ms, ms}, 200}} {
		for name, shape := range holdShapes {
			t.Run(fmt.Sprint(s, name), func(t *testing.T) {
				bubble(t, config{MaxConns: s.requests}, behaviour{DialTime: s.dial}, func(r *rig) {
					r.warm(s.conns)
					results := load.Start(time.Minute).Run(r.Context(), load.Burst(s.requests), r.queries(shape(s.hold)))
					between(r, "worst latency", results.Max(load.Result.Latency), 0, s.dial*2/3)
					between(r, "connections", r.seen().Dials, s.conns, s.conns+3)
				})
			})
		}
	}
}

func TestShortLifetimesCostCallersNoWait(t *testing.T) {
	for _, s := range []struct {
		site
		lifetime time.Duration
		rate     float64
	}{
		{site{16, 30 * ms, 2 * ms}, 2 * time.Second, 1000},
		{site{4, 50 * ms, 2 * ms}, 3 * time.Second, 300},
		{site{64, 100 * ms, 40 * ms}, 10 * time.Second, 200},
	} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			bubble(t, config{MaxConns: s.conns, MaxLifetime: s.lifetime}, behaviour{DialTime: s.dial}, func(r *rig) {
				trace := load.Even(load.Steady(s.rate, 5*s.lifetime))
				results := load.Start(time.Minute).Run(r.Context(), trace, r.queries(uniform(s.hold/2, s.hold*3/2)))
				slow := results.PlannedIn(s.lifetime/2, time.Hour).Where(func(x load.Result) bool { return x.Wait() > s.dial/3 })
				between(r, "slow acquires", len(slow), 0, 9)
				between(r, "connections replaced", r.Stats().ClosedExpired, 4, int64(7*s.conns))
			})
		})
	}
}

func TestTheControllerDialsAheadOfARamp(t *testing.T) {
	for _, s := range []site{{16, 20 * ms, 5 * ms}, {64, 50 * ms, 20 * ms}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			bubble(t, config{MaxConns: s.conns, Controller: controlled}, behaviour{DialTime: s.dial}, func(r *rig) {
				r.offer(100, 2*time.Second, time.Minute, r.query(s.hold))
				trace := load.Even(load.Phase{From: 100, To: 2000, Lasts: 10 * time.Second})
				results := load.Start(time.Minute).Run(r.Context(), trace, r.query(s.hold))
				between(r, "slow acquires", len(results.Where(func(x load.Result) bool { return x.Wait() > s.dial/2 })), 0, 1)
			})
		})
	}
}

func TestTheHeartbeatSparesAnOccasionalCallerThePing(t *testing.T) {
	atEachSite(t, config{Heartbeat: 5 * time.Second}, func(r *rig, s site) {
		r.warm(2)
		for _, pause := range []time.Duration{1100 * ms, 4321 * ms, 17017 * ms} {
			results := load.Start(time.Second).Callers(r.Context(), 1, pause, 20*pause, r.query(s.hold))
			r.equal("longest wait", results.Max(load.Result.Wait), time.Duration(0))
		}
	})
}

// A server that is waking up, or a lost SYN, makes one dial slow.
func TestOneSlowDialDoesNotDullThePoolForGood(t *testing.T) {
	for name, faster := range map[string][2]int{"TheFirst": {0, 3}, "TheLast": {3, 0}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 8, PingAfter: time.Second}, behaviour{DialTime: 5 * ms}, func(r *rig) {
				held := r.hold(faster[0])
				r.server.Set(behaviour{DialTime: 15 * time.Second})
				held = append(held, r.take())
				r.server.Set(behaviour{DialTime: 5 * ms})
				releaseAll(append(held, r.hold(faster[1])...))
				r.offer(0.5, 10*time.Minute, time.Second, r.query(ms))

				r.server.Each(conn.Silence)
				r.pass(2 * time.Second)
				c := r.askWith(r.within(5 * time.Second)).wait()
				r.must(c.err)
				between(r, "wait", c.waited, 0, 2500*ms)
			})
		})
	}
}

func TestAHealthyStreamIsServedBesideCallersThatAlwaysTimeOut(t *testing.T) {
	atEachSite(t, config{}, func(r *rig, s site) {
		meanwhile(r, func() load.Results {
			return load.Start(200*ms).Callers(r.Context(), 4*s.conns, 0, 5*time.Second, r.query(time.Minute))
		})
		r.equal("failures", len(r.offer(50, 5*time.Second, time.Second, r.query(s.hold)).Failed()), 0)
	})
}

func TestOverloadKeepsGoodputInOtherSettings(t *testing.T) {
	const lasts, capacity = 4 * time.Second, 1600
	for name, c := range map[string]struct {
		cfg      config
		deadline func() time.Duration
	}{
		"MixedDeadlines": {config{}, uniform(50*ms, 600*ms)},
		"TightDeadlines": {config{}, uniform(60*ms, 60*ms)},
		"LIFO":           {config{LIFO: true}, uniform(200*ms, 200*ms)},
		"AcquireTimeout": {config{AcquireTimeout: 190 * ms}, uniform(200*ms, 200*ms)},
		"MaxWaiters":     {config{MaxWaiters: 150}, uniform(200*ms, 200*ms)},
		"AfterRelease":   {config{AfterRelease: func(conn) bool { return true }}, uniform(200*ms, 200*ms)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.cfg.MaxConns = 8
			bubble(t, c.cfg, behaviour{DialTime: 5 * ms}, func(r *rig) {
				query := r.queries(uniform(10*ms, 30*ms))
				results := r.offer(2*capacity/lasts.Seconds(), lasts, time.Hour, func(ctx context.Context, acquired func()) error {
					ctx, cancel := context.WithTimeout(ctx, c.deadline())
					defer cancel()
					return query(ctx, acquired)
				})
				between(r, "goodput", len(results.EndedIn(0, lasts).Served()), capacity*9/10, len(results))
				between(r, "connections destroyed", r.seen().Closed, 0, 50)
			})
		})
	}
}
