package pool_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestTotalsCountEachOutcomeOnce(t *testing.T) {
	bubble(t, config{MaxConns: 1, MaxWaiters: 1}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.ask().wait()
		r.pass(time.Second)
		r.server.Set(behaviour{DialTime: 30 * ms})
		for range 100 {
			r.warm(1)
		}
		l, waiter := r.take(), r.ask()
		r.ask()
		waiter.cancel()
		waiter.wait()
		r.askWith(r.within(ms)).wait()
		waiter = r.ask()
		r.pass(12 * ms)
		l.Release()
		waiter.wait().Fail(nil)
		r.setCircuit(wm.CircuitOpen)
		r.ask()
		r.Close()
		r.equal("totals", r.Stats().Totals, pool.Totals{
			Acquires: 102, AcquireTime: 42 * ms, Waits: 2, WaitTime: 42 * ms,
			Canceled: 1, Timeouts: 1, Rejected: 1, Refused: 1, Unconnected: 1,
			Dials: 2, DialFailures: 1, ClosedBroken: 1,
		})
	})
}

func TestAnExpiredConnectionIsNotCountedAsAnAcquire(t *testing.T) {
	bubble(t, config{MaxLifetime: time.Second, SweepPeriod: time.Hour}, behaviour{}, func(r *rig) {
		r.warm(3)
		r.pass(2 * time.Second)
		r.ResetPeak()
		r.warm(1)
		s := r.Stats()
		r.equal("acquires and peak", [2]int{int(s.Acquires), s.Peak.ActiveConnections}, [2]int{4, 1})
	})
}

func TestAcquiresAreCountedExactlyUnderContention(t *testing.T) {
	bubble(t, config{MaxConns: 3}, behaviour{}, func(r *rig) {
		r.storm(6)
		r.equal("acquires", r.Stats().Acquires, int64(6*stormCalls))
	})
}

func TestAnObserverGetsEveryTimingUntilItStops(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{DialTime: 30 * ms}, func(r *rig) {
		timings := make(chan string, 100)
		note := func(what string) func(time.Duration) {
			return func(d time.Duration) { timings <- what + " " + d.String() }
		}
		r.Observe(pool.Observer{})
		stop := r.Observe(pool.Observer{Acquired: note("waited"), Released: note("held"), Dialed: note("dialled")})
		for _, end := range []func(lease){lease.Release, lease.Destroy} {
			l := r.take()
			r.pass(7 * ms)
			end(l)
			end(l)
		}
		stop()
		stop()
		r.warm(1)
		for _, want := range []string{"dialled 30ms", "waited 30ms", "held 7ms", "waited 0s", "held 7ms"} {
			r.equal("timing", <-timings, want)
		}
		r.equal("further timings", len(timings), 0)
	})
}

func TestALoanFromBeforeAnObserverIsNotTimed(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		l := r.take()
		r.Observe(pool.Observer{Released: func(d time.Duration) { r.Errorf("observed a hold of %v", d) }})
		l.Release()
	})
}

func TestAFailedDialIsAnEventAndALogLine(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	bubble(t, config{Name: "ledger", Logger: logger}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.ask().wait()
		events := r.eventsOf(wm.EventDialFailed)
		r.equal("events", len(events), 1)
		r.is(events[0].Err, fakeconn.ErrRefused)
		r.mentions(log.String(), "dial_failed", "pool=ledger", fakeconn.ErrRefused.Error())
	})
}
