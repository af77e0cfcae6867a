package pool_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

type valueKey struct{}

func TestADialKeepsTheCallersValuesAndOutlivesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, values := fakeconn.NewServer(t, behaviour{DialTime: time.Second}), make(chan any, 1)
		r := rigOn(t, server, config{Dial: func(ctx context.Context) (conn, error) {
			values <- ctx.Value(valueKey{})
			return server.Dial(ctx)
		}})
		r.is(r.askWith(context.WithValue(r.within(ms), valueKey{}, "trace")).wait().err, pool.ErrTimeout)
		r.pass(time.Second)
		r.expect(0, 1, 0)
		r.equal("value", <-values, "trace")
	})
}

func TestABackgroundDialHasBackgroundsValuesButNotItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		background, cancel := context.WithCancel(context.WithValue(t.Context(), valueKey{}, "boot"))
		cancel()
		server, values := fakeconn.NewServer(t, behaviour{DialTime: ms}), make(chan any, 1)
		r := rigOn(t, server, config{MinIdle: 1, Background: background, Dial: func(ctx context.Context) (conn, error) {
			values <- ctx.Value(valueKey{})
			return server.Dial(ctx)
		}})
		r.pass(ms)
		r.expect(0, 1, 0)
		r.equal("value", <-values, "boot")
	})
}

func TestDialTimeoutBoundsADial(t *testing.T) {
	for set, want := range map[time.Duration]time.Duration{0: time.Minute, 300 * ms: 300 * ms} {
		bubble(t, config{MaxConns: 1, DialTimeout: set}, behaviour{DialTime: fakeconn.Forever}, func(r *rig) {
			c := r.ask().wait()
			r.is(c.err, context.DeadlineExceeded)
			between(r, "wait", c.waited, want, 2*want)
		})
	}
}

func TestAQueueThatReleasesWillDrainStartsOneDial(t *testing.T) {
	bubble(t, config{MaxConns: 50}, behaviour{DialTime: 200 * ms}, func(r *rig) {
		r.warm(4)
		load.Start(time.Minute).Run(r.Context(), load.Burst(30), r.query(2*ms))
		between(r, "dials", r.seen().Dials, 4, 5)
	})
}

func TestAQueueThatIsNotMovingGetsAllItsDialsWithinMilliseconds(t *testing.T) {
	for _, dialTime := range []time.Duration{5 * ms, 150 * ms, 3 * time.Second} {
		for _, held := range []int{0, 2} {
			t.Run(fmt.Sprintf("%v/%dHeld", dialTime, held), func(t *testing.T) {
				bubble(t, config{MaxConns: 20}, behaviour{DialTime: dialTime}, func(r *rig) {
					r.hold(held)
					for _, c := range r.askMany(10) {
						between(r, "wait", c.wait().waited, dialTime, dialTime+25*ms)
					}
					r.equal("dials", r.seen().Dials, held+10)
				})
			})
		}
	}
}

func TestMinIdleIsOpenedAtTheStartAndRefilledAsItIsTaken(t *testing.T) {
	for _, controller := range []wm.Config{{}, {Sustain: time.Hour}} {
		bubble(t, config{MaxConns: 6, MinIdle: 3, Controller: controller}, behaviour{DialTime: 5 * ms}, func(r *rig) {
			r.pass(5 * ms)
			for active := range 6 {
				r.expect(active, min(3, 6-active), 0)
				r.take()
				r.pass(5 * ms)
			}
			r.equal("acquires that waited", r.Stats().Waits, int64(0))
		})
	}
}

func TestMinIdleIsRefilledWhenTheHotConnectionIsTakenAgain(t *testing.T) {
	bubble(t, config{MaxConns: 6, MinIdle: 2}, behaviour{}, func(r *rig) {
		r.pass(ms)
		r.warm(1)
		r.warm(1)
		r.take().Destroy()
		r.pass(ms)
		r.take()
		r.expect(1, 2, 0)
	})
}

func TestMinConnsIsAFloorOnAllConnections(t *testing.T) {
	bubble(t, config{MaxConns: 6, MinConns: 3}, behaviour{}, func(r *rig) {
		r.expect(0, 3, 0)
		leases := r.hold(3)
		r.expect(3, 0, 0)
		leases[0].Destroy()
		r.expect(2, 1, 0)
	})
}

func TestAFailedRefillIsTriedAgainAtTheSweepAndNoSooner(t *testing.T) {
	bubble(t, config{MinIdle: 3, SweepPeriod: 10 * time.Second}, behaviour{DialTime: ms, DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.pass(9 * time.Second)
		between(r, "dials", r.seen().Dials, 1, 3)
		r.server.Set(behaviour{DialTime: ms})
		r.pass(time.Second + 5*ms)
		r.expect(0, 3, 0)
	})
}

func TestCallersShareTheNextProbeAfterAFailure(t *testing.T) {
	bubble(t, config{MaxConns: 16, DisableBreaker: true}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		results := r.offer(1000, 3*time.Second, time.Second, r.query(ms))
		for _, result := range results {
			r.is(result.Err, fakeconn.ErrRefused)
		}
		between(r, "longest wait", results.Max(load.Result.Wait), 0, 100*ms)
		between(r, "dials", r.seen().Dials, 30, 40)
	})
}

func TestACallerFailsOnlyOnADialThatBeganAfterItArrived(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{DialTime: 50 * ms, DialErr: fakeconn.ErrRefused}, func(r *rig) {
		early := r.ask()
		r.pass(10 * ms)
		r.server.Set(behaviour{})
		late := r.ask()
		r.is(early.wait().err, fakeconn.ErrRefused)
		r.must(late.wait().err)
	})
}

func TestThereIsNoProbingWhileNobodyWaits(t *testing.T) {
	bubble(t, config{Controller: controlled}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.is(r.ask().wait().err, fakeconn.ErrRefused)
		r.pass(time.Hour)
		r.equal("dials", r.seen().Dials, 1)
	})
}

func TestAStalledProbeDoesNotHoldUpTheNext(t *testing.T) {
	for _, c := range []struct {
		maxConns, held int
		within         time.Duration
	}{{64, 0, 101 * ms}, {4, 0, 201 * ms}, {4, 1, 201 * ms}, {2, 1, 4 * time.Second}, {1, 0, 4 * time.Second}} {
		t.Run(fmt.Sprintf("%dOf%dHeld", c.held, c.maxConns), func(t *testing.T) {
			bubble(t, config{MaxConns: c.maxConns, DisableBreaker: true}, behaviour{DialTime: ms}, func(r *rig) {
				r.hold(c.held)
				r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
				r.is(r.ask().wait().err, fakeconn.ErrRefused)
				r.server.Set(behaviour{DialTime: fakeconn.Forever})
				waiter := r.ask()
				r.pass(2 * time.Second)
				r.server.Set(behaviour{DialTime: ms})
				r.must(waiter.wait().err)
				between(r, "wait after the cure", waiter.waited-2*time.Second, 0, c.within)
			})
		})
	}
}

func TestDialsLostInABlackHoleDoNotHoldUpLaterCallers(t *testing.T) {
	for name, before := range map[string]func(*rig){
		"FromTheStart":    func(*rig) {},
		"AfterItWorked":   func(r *rig) { r.take().Destroy() },
		"BesideAListener": func(r *rig) { r.take() },
	} {
		for _, callers := range []int{1, 8} {
			t.Run(fmt.Sprintf("%s/%dCallers", name, callers), func(t *testing.T) {
				bubble(t, config{MaxConns: 4}, behaviour{DialTime: 5 * ms}, func(r *rig) {
					before(r)
					r.server.Set(behaviour{DialTime: fakeconn.Forever})
					time.AfterFunc(3*time.Second, func() { r.server.Set(behaviour{DialTime: 5 * ms}) })
					results := load.Start(500*ms).Callers(r.Context(), callers, 50*ms, 70*time.Second, r.query(ms))
					between(r, "last failure", results.Failed().Max(load.Result.End), 0, 8*time.Second)
				})
			})
		}
	}
}

func TestASlowButWorkingNetworkStillConnects(t *testing.T) {
	for _, maxConns := range []int{1, 2, 8} {
		bubble(t, config{MaxConns: maxConns}, behaviour{DialTime: ms}, func(r *rig) {
			r.take().Destroy()
			r.server.Set(behaviour{DialTime: 5 * time.Second})
			results := load.Start(time.Minute).Run(r.Context(), load.Burst(10), r.query(ms))
			r.equal("failures", len(results.Failed()), 0)
			between(r, "longest wait", results.Max(load.Result.Wait), 5*time.Second, 15*time.Second)
		})
	}
}

func TestAcquireTimeoutWaitsOutOnlyErrorsThatMayPass(t *testing.T) {
	bubble(t, config{AcquireTimeout: 5 * time.Second}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		c := r.ask()
		r.pass(time.Second)
		r.server.Set(behaviour{})
		r.must(c.wait().err)
		between(r, "wait", c.waited, time.Second, time.Second+100*ms)

		c.Destroy()
		r.server.Set(behaviour{DialErr: fakeconn.ErrPassword})
		c = r.ask().wait()
		r.is(c.err, fakeconn.ErrPassword)
		r.equal("wait", c.waited, time.Duration(0))
	})
}

func TestAFullServerQueuesCallersOnlyWhileConnectionsComeBack(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{MaxConns: 2}, func(r *rig) {
		l, waiters := r.hold(2)[0], r.askMany(6)
		for _, w := range waiters[:5] {
			r.pass(900 * ms)
			l.Release()
			r.must(w.wait().err)
			l = w.lease
		}
		r.is(waiters[5].wait().err, fakeconn.ErrFull)
		between(r, "wait after the last release", waiters[5].waited-5*900*ms, time.Second, 1200*ms)
	})
}

func TestThePoolGrowsAgainOnceAFullServerHasRoom(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{DialTime: ms, MaxConns: 2}, func(r *rig) {
		time.AfterFunc(5*time.Second, func() { r.server.Set(behaviour{DialTime: ms}) })
		load.Start(time.Minute).Callers(r.Context(), 16, 0, 7*time.Second, r.query(10*ms))
		r.expect(0, 8, 0)
	})
}

func TestAServerThatHangsUpAtOnceIsNotHammeredForTheMinimum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := fakeconn.NewServer(t, behaviour{DialTime: ms})
		r := rigOn(t, server, config{MinIdle: 2, Heartbeat: time.Second, Dial: func(ctx context.Context) (conn, error) {
			defer server.Each(conn.Kill)
			return server.Dial(ctx)
		}})
		r.pass(10 * time.Second)
		between(r, "dials", r.seen().Dials, 2, 100)
	})
}

func TestRefusedDialsFailOneJobEachWhileOpenConnectionsMayComeBack(t *testing.T) {
	for _, refusals := range []int32{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			server := fakeconn.NewServer(t, behaviour{DialTime: ms})
			var dials atomic.Int32
			r := rigOn(t, server, config{MaxConns: 8, Dial: func(ctx context.Context) (conn, error) {
				if n := dials.Add(1); n > 7 && n <= 7+refusals {
					return nil, fakeconn.ErrRefused
				}
				return server.Dial(ctx)
			}})
			r.warm(7)
			results := load.Start(time.Hour).Run(r.Context(), load.Burst(100), r.query(3*time.Second))
			between(r, "failures", len(results.Failed()), 0, int(refusals))
		})
	}
}

func TestASetDialTimeoutIsNotCutShortForTheOnlyDial(t *testing.T) {
	bubble(t, config{MaxConns: 1, DialTimeout: 20 * time.Second}, behaviour{DialTime: ms}, func(r *rig) {
		r.take().Destroy()
		r.server.Set(behaviour{DialTime: 10 * time.Second})
		r.equal("wait", r.ask().wait().waited, 10*time.Second)
	})
}

func TestRenewReplacesAConnectionOnlyIfADialWorks(t *testing.T) {
	bubble(t, config{MaxConns: 2}, behaviour{}, func(r *rig) {
		l := r.take()
		r.server.Set(behaviour{DialErr: fakeconn.ErrRefused})
		l.Renew()
		r.equal("closed", r.seen().Closed, 0)
		r.server.Set(behaviour{})
		next := r.take()
		l.Renew()
		r.equal("dials after a second Renew of a lease", r.seen().Dials, 2)
		next.Renew()
		r.equal("closed", r.seen().Closed, 1)
		r.expect(0, 1, 0)
	})
}
