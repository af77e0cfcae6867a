package pool_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
)

func TestNoConnectionIsPingedByDefault(t *testing.T) {
	bubble(t, config{Controller: controlled}, behaviour{}, func(r *rig) {
		r.warm(1)
		r.pass(20 * time.Second)
		r.warm(1)
		r.equal("pings", r.seen().Pings, 0)
	})
}

func TestTheHeartbeatChecksEveryIdleConnectionAFewAtATime(t *testing.T) {
	bubble(t, config{MaxConns: 17, Heartbeat: 30 * time.Second}, behaviour{PingTime: 10 * ms}, func(r *rig) {
		r.must(r.take().Value().Use(r.Context(), 0))
		r.warm(16)
		r.pass(30 * time.Second)
		r.equal("pings in one period", r.seen().Pings, 16)
		r.pass(270 * time.Second)
		between(r, "pings in ten", r.seen().Pings, 160, 220)
		between(r, "pings at once", r.seen().PeakPinging, 1, 4)
		s := r.Stats()
		r.equal("acquires and peak", [2]int{int(s.Acquires), s.ActiveConnections}, [2]int{17, 1})
	})
}

func TestTheHeartbeatIsNotAUse(t *testing.T) {
	bubble(t, config{Heartbeat: time.Second, MaxIdleTime: 10 * time.Second}, behaviour{PingTime: 300 * ms}, func(r *rig) {
		r.warm(2)
		r.ResetPeak()
		r.pass(13 * time.Second)
		r.expect(0, 0, 0)
		r.equal("peak active", r.Stats().Peak.ActiveConnections, 0)
	})
}

func TestTheHeartbeatLeavesAConnectionInUseAlone(t *testing.T) {
	bubble(t, config{Heartbeat: time.Second}, behaviour{}, func(r *rig) {
		load.Start(time.Second).Callers(r.Context(), 1, 300*ms, 20*time.Second, r.query(0))
		r.equal("pings", r.seen().Pings, 0)
	})
}

func TestTheHeartbeatReplacesSilentConnectionsAllAtOnce(t *testing.T) {
	bubble(t, config{MaxConns: 16, MinIdle: 16, Heartbeat: 30 * time.Second}, behaviour{}, func(r *rig) {
		r.pass(ms)
		r.server.Each(conn.Silence)
		r.pass(30 * time.Second)
		r.expect(0, 16, 0)
		r.equal("closed as broken", r.Stats().ClosedBroken, int64(16))
	})
}

func TestACallerWaitsBrieflyForAConnectionUnderACheck(t *testing.T) {
	for pingTime, want := range map[time.Duration]int{ms: 1, 500 * ms: 2} {
		bubble(t, config{}, behaviour{PingTime: pingTime}, func(r *rig) {
			r.warm(1)
			r.Recheck()
			between(r, "wait", r.ask().wait().waited, 0, 50*ms)
			r.equal("dials", r.seen().Dials, want)
		})
	}
}

func TestOneBrokenConnectionPutsItsSiblingsInDoubt(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{PingTime: ms}, func(r *rig) {
		conns := r.warm(8)
		conns[1].Kill()
		conns[2].Silence()
		r.take().Fail(fakeconn.ErrKilled)
		r.pass(2 * time.Second)
		r.expect(0, 6, 0)
		r.pass(time.Minute)
		r.expect(0, 5, 0)
		between(r, "pings at once", r.seen().PeakPinging, 6, 7)
	})
}

func TestAFailureSoonAfterACheckIsDoubtedToo(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{PingTime: ms}, func(r *rig) {
		r.warm(8)
		r.take().Fail(fakeconn.ErrKilled)
		r.pass(100 * ms)
		r.server.Each(conn.Kill)
		r.take().Fail(fakeconn.ErrKilled)
		r.pass(time.Second)
		r.expect(0, 0, 0)
	})
}

func TestManyFailuresAtOnceCauseFewRoundsOfChecks(t *testing.T) {
	bubble(t, config{MaxConns: 40, DisableBreaker: true}, behaviour{}, func(r *rig) {
		broken := r.hold(30)
		r.warm(10)
		for _, l := range broken {
			l.Fail(fakeconn.ErrKilled)
			r.pass(ms)
		}
		r.pass(time.Minute)
		between(r, "pings", r.seen().Pings, 10, 20)
	})
}

func TestPingAfterPingsOnlyAConnectionThatHasGoneUnheard(t *testing.T) {
	bubble(t, config{PingAfter: time.Second}, behaviour{}, func(r *rig) {
		for range 5 {
			r.warm(1)
			r.pass(900 * ms)
		}
		r.equal("pings", r.seen().Pings, 0)
		r.pass(200 * ms)
		r.warm(1)
		r.warm(1)
		r.equal("pings", r.seen().Pings, 1)
	})
}

func TestShouldPingGetsTheExactIdleTime(t *testing.T) {
	var idle time.Duration
	shouldPing := func(_ context.Context, _ conn, d time.Duration) bool { idle = d; return d > time.Second }
	bubble(t, config{ShouldPing: shouldPing}, behaviour{}, func(r *rig) {
		for _, pause := range []time.Duration{123 * ms, 4567 * ms} {
			l := r.take()
			r.pass(3 * time.Second)
			l.Release()
			r.pass(pause)
			r.warm(1)
			r.equal("idle time", idle, pause)
		}
		r.equal("pings", r.seen().Pings, 1)
	})
}

// stale leaves one idle connection that the next caller must ping.
func (r *rig) stale() conn {
	c := r.warm(1)[0]
	r.pass(2 * time.Second)
	return c
}

func TestASetPingTimeoutRules(t *testing.T) {
	for _, timeout := range []time.Duration{10 * ms, 4 * time.Second} {
		bubble(t, config{PingAfter: time.Second, PingTimeout: timeout}, behaviour{}, func(r *rig) {
			r.stale().Silence()
			c := r.askWith(r.within(5 * time.Second)).wait()
			r.must(c.err)
			r.equal("wait", c.waited, timeout)
		})
	}
}

func TestACallerThatLeavesDuringItsPingCostsNoConnection(t *testing.T) {
	bubble(t, config{PingAfter: time.Second}, behaviour{PingTime: 50 * ms}, func(r *rig) {
		r.stale()
		c := r.ask()
		c.cancel()
		r.is(c.wait().err, context.Canceled)
		r.equal("wait", c.waited, time.Duration(0))
		r.pass(50 * ms)
		r.expect(0, 1, 0)
	})
}

func TestAnAbandonedPingIsCutOffAMinuteAfterTheCancellation(t *testing.T) {
	bubble(t, config{PingAfter: time.Second}, behaviour{}, func(r *rig) {
		r.stale().Silence()
		c := r.ask()
		r.pass(10 * time.Second)
		c.cancel()
		r.pass(time.Minute - 1)
		r.equal("closed", r.seen().Closed, 0)
		r.pass(1)
		r.equal("closed", r.seen().Closed, 1)
	})
}

func TestAcquireTimeoutAlsoBoundsPings(t *testing.T) {
	bubble(t, config{PingAfter: time.Second, PingTimeout: time.Minute, AcquireTimeout: time.Second}, behaviour{}, func(r *rig) {
		r.stale().Silence()
		c := r.ask().wait()
		r.is(c.err, pool.ErrTimeout)
		r.equal("wait", c.waited, time.Second)
	})
}

func TestChecksCondemnNothingOnASlowButWorkingNetwork(t *testing.T) {
	for _, roundTrip := range []time.Duration{150 * ms, 1500 * ms} {
		t.Run(fmt.Sprint(roundTrip), func(t *testing.T) {
			bubble(t, config{PingAfter: time.Second}, behaviour{DialTime: 3 * roundTrip, PingTime: roundTrip}, func(r *rig) {
				r.warm(3)
				for _, deadline := range []time.Duration{ms, roundTrip * 3 / 2, 10 * roundTrip} {
					r.pass(10 * time.Second)
					r.askWith(r.within(deadline)).wait().Release()
					r.pass(10 * time.Second)
					r.Recheck()
				}
				r.pass(10 * time.Second)
				r.equal("closed", r.seen().Closed, 0)
			})
		})
	}
}

func TestChecksDoNotChaseRefillsOnAServerThatFailsEveryPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{MaxConns: 4, MinIdle: 4, Ping: func(context.Context, conn) error { return fakeconn.ErrKilled }}, behaviour{DialTime: ms})
		r.pass(time.Second)
		r.Recheck()
		r.pass(time.Minute)
		r.equal("dials", r.seen().Dials, 8)
	})
}

func TestALongLoanIsNotIdleTime(t *testing.T) {
	for _, held := range []time.Duration{300 * ms, 1200 * ms, time.Minute} {
		bubble(t, config{PingAfter: time.Second}, behaviour{}, func(r *rig) {
			for range 10 {
				l := r.take()
				r.pass(held)
				l.Release()
				r.pass(990 * ms)
			}
			r.equal("pings", r.seen().Pings, 0)
			r.pass(20 * ms)
			r.take()
			r.equal("pings after a second idle", r.seen().Pings, 1)
		})
	}
}

func TestACallerGetsItsConnectionIfAnOverduePingAnswersFirst(t *testing.T) {
	bubble(t, config{PingAfter: time.Second}, behaviour{DialTime: ms}, func(r *rig) {
		pinged := r.stale()
		r.server.Set(behaviour{DialTime: 3 * time.Second, PingTime: 2 * time.Second})
		c := r.askWith(r.within(3 * time.Second)).wait()
		r.must(c.err)
		r.equal("connection and wait", [2]any{c.Value(), c.waited}, [2]any{pinged, 2 * time.Second})
	})
}

func TestAPauseCostsOnlyTheConnectionsThatWaitersNeed(t *testing.T) {
	for _, waiters := range []int{0, 1, 3} {
		bubble(t, config{MaxConns: 10, PingAfter: time.Second}, behaviour{DialTime: ms}, func(r *rig) {
			r.warm(10)
			r.server.Set(behaviour{DialTime: ms, PingTime: 20 * time.Second})
			r.Recheck()
			for _, c := range r.askMany(waiters) {
				between(r, "wait", c.wait().waited, time.Second, time.Second+25*ms)
			}
			r.pass(time.Minute)
			r.equal("closed", r.seen().Closed, waiters)
		})
	}
}

func TestAnAbandonedPingMakesWayForALaterCaller(t *testing.T) {
	bubble(t, config{MaxConns: 1, PingAfter: time.Second}, behaviour{}, func(r *rig) {
		r.stale().Silence()
		r.ask().cancel()
		c := r.ask().wait()
		r.must(c.err)
		r.equal("wait", c.waited, time.Second)
	})
}
