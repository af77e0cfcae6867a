package breaker_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

type rig struct {
	*breaker.Breaker
	t *testing.T
}

func bubble(t *testing.T, cfg breaker.Config, test func(rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b, err := breaker.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		test(rig{b, t})
	})
}

func (b rig) want(state breaker.State) {
	b.t.Helper()
	if got := b.State(); got != state {
		b.t.Fatalf("the breaker is %v, want %v", got, state)
	}
}

func (b rig) admitted() breaker.Ticket {
	b.t.Helper()
	ticket, ok := b.Allow()
	if !ok {
		b.t.Fatalf("refused while %v", b.State())
	}
	return ticket
}

func (b rig) refused() {
	b.t.Helper()
	if ticket, ok := b.Allow(); ok || ticket != (breaker.Ticket{}) {
		b.t.Fatalf("Allow() = %v, %v while %v", ticket, ok, b.State())
	}
}

func (b rig) report(outcome breaker.Outcome, times int, after time.Duration) {
	b.t.Helper()
	for range times {
		time.Sleep(after)
		b.Report(b.admitted(), outcome)
	}
}

func (b rig) set(states ...breaker.State) {
	b.t.Helper()
	for _, state := range states {
		if err := b.Set(state); err != nil {
			b.t.Fatal(err)
		}
	}
}

func (b rig) trip() {
	b.t.Helper()
	b.report(breaker.Failure, 5, time.Second)
	b.want(breaker.Open)
}

func TestOpensOnTheFifthFailureInARowAndProbesASecondLater(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		b.report(breaker.Failure, 4, time.Second)
		b.report(breaker.Ignored, 10, 0)
		b.want(breaker.Closed)
		b.report(breaker.Failure, 1, 0)
		time.Sleep(time.Second - 1)
		b.refused()
		time.Sleep(time.Nanosecond)
		b.want(breaker.HalfOpen)
	})
}

func TestABurstShorterThanTheWindowOpensNothing(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		b.report(breaker.Failure, 2000, time.Millisecond)
		b.want(breaker.Closed)
		b.report(breaker.Failure, 1, time.Millisecond)
		b.want(breaker.Open)
	})
}

func TestASuccessEndsTheStreak(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		b.report(breaker.Failure, 4, time.Second)
		b.report(breaker.Success, 1, 0)
		b.trip()
	})
}

func TestALongGapEndsTheStreak(t *testing.T) {
	for window, longest := range map[time.Duration]time.Duration{0: 10 * time.Second, 1: 10 * time.Second, time.Minute: 5 * time.Minute} {
		bubble(t, breaker.Config{Window: window}, func(b rig) {
			b.report(breaker.Failure, 20, longest+time.Millisecond)
			b.want(breaker.Closed)
			b.report(breaker.Failure, 4, longest)
			b.want(breaker.Open)
		})
	}
}

func TestOneProbeDecides(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		b.trip()
		b.report(breaker.Failure, 1, time.Second)
		b.want(breaker.Open)
		b.report(breaker.Success, 1, time.Second)
		b.want(breaker.Closed)
		b.trip()
	})
}

func TestHalfOpenAdmitsOnlyItsProbes(t *testing.T) {
	bubble(t, breaker.Config{Probes: 5}, func(b rig) {
		b.trip()
		time.Sleep(time.Second)
		var admitted atomic.Int32
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() {
				if _, ok := b.Allow(); ok {
					admitted.Add(1)
				}
			})
		}
		all.Wait()
		if n := admitted.Load(); n != 5 {
			b.t.Errorf("%d admitted, want 5", n)
		}
	})
}

func TestAnIgnoredProbeFreesItsPlaceOnce(t *testing.T) {
	bubble(t, breaker.Config{Probes: 1}, func(b rig) {
		b.set(breaker.Open, breaker.HalfOpen)
		first := b.admitted()
		b.Report(first, breaker.Ignored)
		b.admitted()
		b.Report(first, breaker.Ignored)
		b.refused()
	})
}

func TestASilentProbeLosesItsPlaceButStillCounts(t *testing.T) {
	bubble(t, breaker.Config{Probes: 1, ProbeTimeout: time.Minute}, func(b rig) {
		b.set(breaker.Open, breaker.HalfOpen)
		slow := b.admitted()
		time.Sleep(time.Minute - 1)
		b.refused()
		time.Sleep(time.Nanosecond)
		b.admitted()
		b.Report(slow, breaker.Success)
		b.want(breaker.Closed)
	})
}

func TestStaleTicketsAreIgnored(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		stale := []breaker.Ticket{{}, b.admitted()}
		b.set(breaker.Open, breaker.HalfOpen)
		stale = append(stale, b.admitted())
		b.set(breaker.Open)
		for _, state := range []breaker.State{breaker.Open, breaker.HalfOpen, breaker.Closed} {
			b.set(state)
			for _, ticket := range stale {
				b.Report(ticket, breaker.Success)
				for range 5 {
					time.Sleep(time.Second)
					b.Report(ticket, breaker.Failure)
				}
				b.want(state)
			}
		}
	})
}

func TestSetFollowsOnlyLegalEdges(t *testing.T) {
	path := []breaker.State{breaker.Closed, breaker.Open, breaker.HalfOpen}
	illegal := map[[2]breaker.State]bool{{breaker.Closed, breaker.HalfOpen}: true, {breaker.Open, breaker.Closed}: true}
	for i, from := range path {
		for to := breaker.State(-1); to <= 3; to++ {
			bubble(t, breaker.Config{}, func(b rig) {
				b.set(path[:i+1]...)
				err := b.Set(to)
				if legal := to >= 0 && to < 3 && !illegal[[2]breaker.State{from, to}]; legal != (err == nil) {
					b.t.Fatalf("from %v to %v: %v", from, to, err)
				}
				if err == nil {
					b.want(to)
				} else {
					b.want(from)
				}
			})
		}
	}
}

func TestSettingThePresentStateKeepsTicketsValid(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		b.set(breaker.Open, breaker.HalfOpen)
		probe := b.admitted()
		b.set(breaker.HalfOpen)
		b.Report(probe, breaker.Success)
		b.want(breaker.Closed)
	})
}

func TestOpenedBySetItStaysOpen(t *testing.T) {
	for _, before := range []func(rig){func(rig) {}, rig.trip} {
		bubble(t, breaker.Config{}, func(b rig) {
			before(b)
			b.set(breaker.Open)
			time.Sleep(24 * time.Hour)
			b.want(breaker.Open)
			b.refused()
		})
	}
}

func TestANegativeSettingIsNamed(t *testing.T) {
	for field, cfg := range map[string]breaker.Config{
		"Failures": {Failures: -1}, "Window": {Window: -1}, "OpenFor": {OpenFor: -1},
		"Probes": {Probes: -1}, "ProbeTimeout": {ProbeTimeout: -1},
	} {
		if _, err := breaker.New(cfg); err == nil || !strings.Contains(err.Error(), field+" ") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

// Every write publishes a new allocation, so this also shows that there is none.
func TestHealthyTrafficAndRefusalsAllocateNothing(t *testing.T) {
	bubble(t, breaker.Config{}, func(b rig) {
		for _, state := range []breaker.State{breaker.Closed, breaker.Open} {
			b.set(state)
			if n := testing.AllocsPerRun(100, func() {
				ticket, _ := b.Allow()
				b.Report(ticket, breaker.Success)
			}); n != 0 {
				b.t.Errorf("%v allocations while %v", n, state)
			}
		}
	})
}
