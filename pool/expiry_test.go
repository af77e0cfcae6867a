package pool_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
)

func TestAnIdleConnectionIsClosedSoonAfterMaxIdleTimeAndNeverBefore(t *testing.T) {
	for _, idle := range []time.Duration{40 * ms, 2500 * ms, 10 * time.Minute} {
		for _, held := range []time.Duration{0, idle / 3, 2*idle + idle/7} {
			t.Run(fmt.Sprint(idle, held), func(t *testing.T) {
				bubble(t, config{MaxIdleTime: idle}, behaviour{}, func(r *rig) {
					l := r.take()
					r.pass(held)
					l.Release()
					r.pass(idle - 1)
					r.expect(0, 1, 0)
					r.pass(min(idle/2, 2*time.Second))
					r.expect(0, 0, 0)
					r.equal("closed as unused", r.Stats().ClosedUnused, int64(1))
				})
			})
		}
	}
}

func TestAConnectionInOccasionalUseIsNotReaped(t *testing.T) {
	bubble(t, config{MaxIdleTime: 2 * time.Second}, behaviour{}, func(r *rig) {
		load.Start(time.Second).Callers(r.Context(), 1, 1990*ms, time.Minute, r.query(0))
		r.equal("dials", r.seen().Dials, 1)
	})
}

func TestIdleExpiryStopsAtTheMinimumsWithoutChurn(t *testing.T) {
	for _, cfg := range []config{{MinIdle: 2}, {MinConns: 3}} {
		cfg.MaxConns, cfg.MaxIdleTime = 6, time.Second
		bubble(t, cfg, behaviour{}, func(r *rig) {
			r.warm(6)
			r.take()
			r.pass(time.Minute)
			r.expect(1, 2, 0)
			r.equal("dials", r.seen().Dials, 6)
		})
	}
}

func TestTheSurplusAgesUnderOverlappingLoad(t *testing.T) {
	for name, cfg := range map[string]config{
		"MaxIdleTime": {MaxIdleTime: 5 * time.Second},
		"Heartbeat":   {MaxIdleTime: 5 * time.Second, Heartbeat: time.Second},
		"Controller":  {Controller: controlled},
	} {
		t.Run(name, func(t *testing.T) {
			cfg.MaxConns = 30
			bubble(t, cfg, behaviour{PingTime: 30 * ms}, func(r *rig) {
				r.warm(30)
				load.Start(time.Second).Callers(r.Context(), 4, 20*ms, 150*time.Second, r.queries(uniform(20*ms, 200*ms)))
				between(r, "connections", r.seen().Open(), 4, 7)
			})
		})
	}
}

func TestNoConnectionIsLentPastItsLifetimeOrClosedUnderABorrower(t *testing.T) {
	bubble(t, config{MaxLifetime: time.Minute, SweepPeriod: time.Hour}, behaviour{}, func(r *rig) {
		busy, idle := r.take(), r.warm(1)[0]
		r.pass(time.Minute)
		r.equal("the old connection is lent", r.take().Value() == idle, false)
		r.must(busy.Value().Use(r.Context(), ms))
		busy.Release()
		r.expect(1, 0, 0)
		r.equal("closed as expired", r.Stats().ClosedExpired, int64(2))
	})
}

func TestJitterShortensAndSpreadsLifetimes(t *testing.T) {
	bubble(t, config{MaxConns: 200, MaxLifetime: 100 * time.Second, LifetimeJitter: 40 * time.Second}, behaviour{}, func(r *rig) {
		r.warm(200)
		r.pass(60 * time.Second)
		r.equal("closed at 60 s", r.seen().Closed, 0)
		r.pass(20 * time.Second)
		between(r, "closed at 80 s", r.seen().Closed, 50, 150)
		r.pass(21 * time.Second)
		r.equal("closed at 101 s", r.seen().Closed, 200)
		r.equal("dials, with none in sustained use", r.seen().Dials, 200)
	})
}

func TestExpiredConnectionsAreRefilledToMinIdle(t *testing.T) {
	bubble(t, config{MinIdle: 2, MaxLifetime: time.Minute}, behaviour{}, func(r *rig) {
		r.pass(90 * time.Second)
		r.expect(0, 2, 0)
		r.equal("dials", r.seen().Dials, 4)
	})
}

func TestAConnectionInSteadyUseIsReplacedAheadOfExpiry(t *testing.T) {
	bubble(t, config{MaxConns: 2, MaxLifetime: 10 * time.Second}, behaviour{DialTime: 100 * ms}, func(r *rig) {
		r.warm(1)
		results := load.Start(time.Second).Callers(r.Context(), 1, 10*ms, time.Minute, r.query(10*ms))
		r.equal("longest wait", results.Max(load.Result.Wait), time.Duration(0))
		between(r, "dials", r.seen().Dials, 7, 10)
	})
}

func TestAFullPoolIsRenewedAFewAtATimeWithinItsLimit(t *testing.T) {
	cfg := config{MaxConns: 16, MaxLifetime: 10 * time.Second, LifetimeJitter: ms}
	bubble(t, cfg, behaviour{DialTime: 100 * ms, CloseTime: 5 * ms}, func(r *rig) {
		r.warm(16)
		meanwhile(r, func() load.Results {
			return load.Start(time.Minute).Callers(r.Context(), 20, 0, 12*time.Second, r.query(50*ms))
		})
		fewest := 16
		for range 1100 {
			r.pass(10 * ms)
			fewest = min(fewest, r.seen().Open())
		}
		between(r, "fewest connections", fewest, 12, 15)
		r.equal("dials", r.seen().Dials, 32)
	})
}

func TestAWorkingConnectionIsNotGivenUpEarlyWhileDialsFail(t *testing.T) {
	bubble(t, config{MaxConns: 4, MaxLifetime: 10 * time.Second, LifetimeJitter: ms}, behaviour{}, func(r *rig) {
		r.warm(2)
		r.server.Set(behaviour{DialTime: ms, DialErr: fakeconn.ErrRefused})
		results := load.Start(time.Second).Callers(r.Context(), 2, 0, 9900*ms, r.query(10*ms))
		r.equal("failures", len(results.Failed()), 0)
	})
}

func TestRenewalResumesAfterOneFailedDial(t *testing.T) {
	bubble(t, config{MaxConns: 16, MaxLifetime: 10 * time.Minute}, behaviour{}, func(r *rig) {
		held := r.hold(4)
		r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
		r.ask().wait()
		releaseAll(held)
		r.server.Set(behaviour{DialTime: 100 * ms})
		results := load.Start(time.Second).Callers(r.Context(), 4, 0, 11*time.Minute, r.query(500*ms))
		r.equal("longest wait", results.Max(load.Result.Wait), time.Duration(0))
	})
}

func TestALifetimeShorterThanADialStillServesCallers(t *testing.T) {
	bubble(t, config{MaxConns: 2, MaxLifetime: time.Microsecond, PingAfter: time.Second}, behaviour{DialTime: 10 * ms}, func(r *rig) {
		r.equal("failures", len(load.Start(time.Second).Run(r.Context(), load.Burst(20), r.query(ms)).Failed()), 0)
	})
}

func TestResetClosesIdleConnectionsNowAndBusyOnesOnRelease(t *testing.T) {
	bubble(t, config{MaxConns: 4}, behaviour{}, func(r *rig) {
		busy := r.take()
		r.warm(2)
		r.Reset()
		r.expect(1, 0, 0)
		r.must(busy.Value().Use(r.Context(), ms))
		busy.Release()
		r.equal("closed", r.seen().Closed, 3)
		r.warm(1)
		r.expect(0, 1, 0)
	})
}

func TestADialFromBeforeAResetServesNoLaterCaller(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{DialTime: time.Second}, func(r *rig) {
		r.ask().cancel()
		r.pass(ms)
		r.Reset()
		r.equal("connection", r.take().Value().ID, 2)
	})
}

func TestResetsThatComeFasterThanDialsStarveNobody(t *testing.T) {
	bubble(t, config{MaxConns: 2}, behaviour{DialTime: 100 * ms}, func(r *rig) {
		results := meanwhile(r, func() load.Results { return r.offer(5, 3*time.Second, time.Second, r.query(ms)) })
		for range 100 {
			r.pass(50 * ms)
			r.Reset()
		}
		r.equal("failures", len(results().Failed()), 0)
	})
}

func TestExpireOlderThanSparesTheYoungAndWaitsForBorrowers(t *testing.T) {
	bubble(t, config{MaxConns: 3}, behaviour{}, func(r *rig) {
		busy, old := r.take(), r.take()
		r.pass(time.Minute)
		young := r.take()
		releaseAll([]lease{old, young})
		r.Driver().ExpireOlderThan(time.Minute)
		r.expect(1, 1, 0)
		busy.Release()
		r.expect(0, 1, 0)
		r.equal("the connection that is left", r.take().Value(), young.Value())
		r.equal("closed as expired", r.Stats().ClosedExpired, int64(2))
	})
}

func TestExpireUnusedLeavesThoseInUseAndThoseToKeep(t *testing.T) {
	bubble(t, config{MaxConns: 4}, behaviour{}, func(r *rig) {
		releaseAll([]lease{r.take(), r.take(), r.take(), r.take()})
		r.pass(time.Minute)
		r.take().Release()
		r.Driver().ExpireUnused(time.Hour, 0)
		r.expect(0, 4, 0)
		r.Driver().ExpireUnused(30*time.Second, 2)
		r.expect(0, 2, 0)
		r.Driver().ExpireUnused(30*time.Second, 0)
		r.expect(0, 1, 0)
	})
}
