package pool_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// hairTrigger opens at the first failure.
var hairTrigger = breaker.Config{Failures: 1, Window: time.Nanosecond}

func (r *rig) circuitIs(want wm.CircuitState) {
	r.Helper()
	got, err := r.CircuitBreakerState(r.Context())
	r.must(err)
	r.equal("breaker", got, want)
}

func (r *rig) setCircuit(states ...wm.CircuitState) {
	r.Helper()
	for _, state := range states {
		r.must(r.SetCircuitBreaker(r.Context(), state))
	}
}

func refusedByBreaker(x load.Result) bool { return errors.Is(x.Err, pool.ErrCircuitOpen) }

func TestTheBreakerOpensWithinSecondsOfFailureAndClosesWithinSecondsOfTheCure(t *testing.T) {
	for _, rate := range []float64{2, 200} {
		for _, timeout := range []time.Duration{0, 5 * time.Second} {
			t.Run(fmt.Sprintf("%vPerSecond/AcquireTimeout=%v", rate, timeout), func(t *testing.T) {
				bubble(t, config{MaxConns: 8, MinIdle: 2, AcquireTimeout: timeout}, behaviour{DialTime: ms}, func(r *rig) {
					r.warm(8)
					r.server.Each(conn.Kill)
					r.server.Set(behaviour{DialTime: ms, DialErr: fakeconn.ErrRefused})
					time.AfterFunc(15*time.Second, func() { r.server.Set(behaviour{DialTime: ms}) })
					results := r.offer(rate, 25*time.Second, time.Minute, r.query(ms))
					refused := results.Where(refusedByBreaker)
					between(r, "first refusal", refused.Min(load.Result.End), time.Second, 6*time.Second)
					r.is(refused[0].Err, fakeconn.ErrRefused)
					between(r, "last failure", results.Failed().Max(load.Result.End), 0, 17*time.Second)
					r.circuitIs(wm.CircuitClosed)
				})
			})
		}
	}
}

func TestBrokenConnectionsOpenTheBreakerThoughDialsWork(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		c := r.ask()
		for start := time.Now(); c.wait().err == nil && time.Since(start) < 5*time.Second; c = r.ask() {
			r.pass(100 * ms)
			c.Fail(fakeconn.ErrKilled)
		}
		r.is(c.err, pool.ErrCircuitOpen, fakeconn.ErrKilled)
	})
}

func TestOnlyFailuresOfTheServerCountAgainstTheBreaker(t *testing.T) {
	for name, act := range map[string]func(*rig){
		"Destroy":           func(r *rig) { r.take().Destroy() },
		"FailOnCancel":      func(r *rig) { r.take().Fail(fmt.Errorf("query: %w", context.Canceled)) },
		"FailOnDeadline":    func(r *rig) { r.take().Fail(fmt.Errorf("query: %w", context.DeadlineExceeded)) },
		"TimeoutInTheQueue": func(r *rig) { held := r.hold(2); r.askWith(r.within(ms)).wait(); releaseAll(held) },
		"FullServer":        func(r *rig) { r.server.Set(behaviour{DialErr: fakeconn.ErrFull}); r.ask().wait() },
		"DialBesideAWorkingConnection": func(r *rig) {
			defer r.take().Release()
			r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
			r.ask().wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 2, Breaker: hairTrigger}, behaviour{}, func(r *rig) {
				for range 20 {
					act(r)
					r.pass(200 * ms)
				}
				r.equal("transitions", len(r.eventsOf(wm.EventBreaker)), 0)
			})
		})
	}
}

func TestFailedDialsDoNotOpenTheBreakerWhileSlowRequestsSucceed(t *testing.T) {
	bubble(t, config{MaxConns: 8, AcquireTimeout: time.Minute}, behaviour{}, func(r *rig) {
		r.warm(4)
		r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
		r.take().Fail(fakeconn.ErrKilled)
		results := load.Start(time.Minute).Callers(r.Context(), 5, ms, 20*time.Second, r.query(3*time.Second))
		r.equal("failures", len(results.Failed()), 0)
	})
}

func TestDialsThatHangOpenTheBreakerWithinSecondsAndACureClosesIt(t *testing.T) {
	bubble(t, config{MaxConns: 4}, behaviour{DialTime: fakeconn.Forever}, func(r *rig) {
		r.offer(50, 10*time.Second, 500*ms, r.query(ms))
		between(r, "callers turned away", r.Stats().Refused, 50, 500)
		r.server.Set(behaviour{DialTime: ms})
		r.offer(50, 3*time.Second, 500*ms, r.query(ms))
		r.equal("failures after the cure", len(r.offer(50, time.Second, 500*ms, r.query(ms)).Failed()), 0)
	})
}

func TestOccasionalBrokenConnectionsDoNotOpenTheBreaker(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		for range 50 {
			r.take().Fail(fakeconn.ErrKilled)
			r.pass(200 * ms)
			r.warm(1)
		}
		r.equal("transitions", len(r.eventsOf(wm.EventBreaker)), 0)
	})
}

func TestWithDisableBreakerOnlyAnOperatorOpensIt(t *testing.T) {
	bubble(t, config{DisableBreaker: true}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.equal("refused", len(r.offer(50, 10*time.Second, time.Minute, r.query(ms)).Where(refusedByBreaker)), 0)
		r.setCircuit(wm.CircuitOpen)
		r.is(r.ask().err, pool.ErrCircuitOpen)
	})
}

// trip has a rig with a hair trigger open by itself.
func (r *rig) trip() {
	r.Helper()
	for _, l := range r.hold(2) {
		l.Fail(fakeconn.ErrKilled)
		r.pass(ms)
	}
	r.circuitIs(wm.CircuitOpen)
}

func TestABreakerThatAnOperatorOpenedStaysOpen(t *testing.T) {
	for _, trippedFirst := range []bool{false, true} {
		cfg := config{MinIdle: 1, Breaker: hairTrigger, Controller: wm.Config{TripOnTimeouts: true}}
		bubble(t, cfg, behaviour{}, func(r *rig) {
			if trippedFirst {
				r.trip()
			}
			r.setCircuit(wm.CircuitOpen)
			dials := r.seen().Dials
			r.pass(10 * time.Minute)
			r.is(r.ask().err, pool.ErrCircuitOpen)
			r.circuitIs(wm.CircuitOpen)
			r.equal("dials", r.seen().Dials, dials)
		})
	}
}

func TestEachTransitionIsAnEventEvenWithNoCaller(t *testing.T) {
	bubble(t, config{Name: "ledger", Breaker: hairTrigger}, behaviour{}, func(r *rig) {
		r.trip()
		r.pass(3 * time.Second)
		r.equal("transitions", len(r.eventsOf(wm.EventBreaker)), 2)
		r.warm(1)
		events := r.eventsOf(wm.EventBreaker)
		r.is(events[0].Err, fakeconn.ErrKilled)
		for i, want := range []wm.CircuitState{wm.CircuitOpen, wm.CircuitHalfOpen, wm.CircuitClosed} {
			r.equal("state", events[i].State, want)
			r.equal("pool", events[i].Pool, "ledger")
		}
	})
}

func TestAProbeDecidesAHalfOpenBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(lease)
		want wm.CircuitState
	}{
		"Release": {lease.Release, wm.CircuitClosed},
		"Fail":    {func(l lease) { l.Fail(nil) }, wm.CircuitOpen},
		"Destroy": {lease.Destroy, wm.CircuitHalfOpen},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{Breaker: breaker.Config{Probes: 1}}, behaviour{}, func(r *rig) {
				r.setCircuit(wm.CircuitOpen, wm.CircuitHalfOpen)
				probe := r.take()
				r.is(r.ask().err, pool.ErrCircuitOpen)
				c.end(probe)
				r.circuitIs(c.want)
				r.equal("the next caller is served", r.ask().served(), c.want != wm.CircuitOpen)
			})
		})
	}
}

func TestAProbeThatLeavesOrNeverReportsGivesUpItsPlace(t *testing.T) {
	bubble(t, config{Breaker: breaker.Config{Probes: 1}}, behaviour{DialTime: 10 * ms}, func(r *rig) {
		r.setCircuit(wm.CircuitOpen, wm.CircuitHalfOpen)
		r.is(r.askWith(r.within(ms)).wait().err, pool.ErrTimeout)
		r.take()
		r.pass(3 * time.Second)
		r.warm(1)
		r.circuitIs(wm.CircuitClosed)
	})
}

func TestAnOutcomeFromBeforeTheLastTransitionIsIgnored(t *testing.T) {
	bubble(t, config{MaxConns: 8, Breaker: hairTrigger}, behaviour{}, func(r *rig) {
		old := r.hold(5)
		r.setCircuit(wm.CircuitOpen, wm.CircuitHalfOpen)
		old[0].Release()
		old[1].Fail(fakeconn.ErrKilled)
		r.circuitIs(wm.CircuitHalfOpen)
		r.setCircuit(wm.CircuitClosed)
		for _, l := range old[2:] {
			r.pass(ms)
			l.Fail(fakeconn.ErrKilled)
		}
		r.circuitIs(wm.CircuitClosed)
	})
}

func TestDialsThatTimeOutOpenTheBreaker(t *testing.T) {
	for _, maxConns := range []int{1, 4, 64} {
		t.Run(fmt.Sprint(maxConns), func(t *testing.T) {
			bubble(t, config{MaxConns: maxConns, DialTimeout: 2 * time.Second}, behaviour{DialTime: ms}, func(r *rig) {
				r.take().Destroy()
				r.server.Set(behaviour{DialTime: fakeconn.Forever})
				refused := r.offer(50, 30*time.Second, 500*ms, r.query(ms)).Where(refusedByBreaker)
				between(r, "first refusal", refused.Min(load.Result.End), time.Second, 15*time.Second)
			})
		})
	}
}

func TestTheBreakerOpensAtTheAcquireTimeoutAndTheFirstGoodDialClosesIt(t *testing.T) {
	faults := map[string]behaviour{"Refused": {DialTime: ms, DialErr: fakeconn.ErrRefused}, "Hung": {DialTime: fakeconn.Forever}}
	for name, fault := range faults {
		for _, timeout := range []time.Duration{time.Second, 5 * time.Second} {
			for _, held := range []int{0, 1} {
				t.Run(fmt.Sprint(name, "/", timeout, "/", held), func(t *testing.T) {
					bubble(t, config{MaxConns: 8, AcquireTimeout: timeout}, behaviour{DialTime: ms}, func(r *rig) {
						const outage = 15330 * ms
						r.hold(held)
						r.take().Destroy()
						r.server.Set(fault)
						time.AfterFunc(outage, func() { r.server.Set(behaviour{DialTime: ms}) })
						refused := r.offer(100, outage+time.Second, time.Minute, r.query(3*time.Second)).Where(refusedByBreaker)
						latest := timeout + 500*ms
						if fault.DialErr == nil { // A dial counts as hung once its callers have given up.
							latest = 2*timeout + 5*time.Second
						}
						between(r, "first refusal", refused.Min(load.Result.End), timeout, latest)
						between(r, "last refusal", refused.Max(load.Result.End), outage-100*ms, outage+150*ms)
					})
				})
			}
		}
	}
}

func TestAnOpenBreakerStopsProbingOnceNobodyAsks(t *testing.T) {
	bubble(t, config{}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.offer(100, 5*time.Second, time.Second, r.query(ms))
		r.pass(300 * ms)
		dials := r.seen().Dials
		r.pass(time.Hour)
		r.equal("dials", r.seen().Dials, dials)
		r.circuitIs(wm.CircuitHalfOpen)
	})
}

func TestRefusalsEndSoonAfterConnectionsStopBreaking(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		const outage = 5330 * ms
		began := time.Now()
		refused := r.offer(200, outage+2*time.Second, time.Second, func(ctx context.Context, _ func()) error {
			l, err := r.Acquire(ctx)
			if time.Since(began) < outage {
				l.Fail(fakeconn.ErrKilled)
			}
			l.Release()
			return err
		}).Where(refusedByBreaker)
		between(r, "last refusal", refused.Max(load.Result.End), outage-100*ms, outage+150*ms)
	})
}
