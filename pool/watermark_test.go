package pool_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/wm"
)

func (r *rig) drain(target int) {
	r.Helper()
	_, err := r.DrainIdleConnections(r.Context(), target)
	r.must(err)
}

func TestDrainClosesTheColdestFirst(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{}, func(r *rig) {
		r.warm(8)
		leases := r.hold(8)
		rand.New(rand.NewPCG(1, 2)).Shuffle(8, func(i, j int) { leases[i], leases[j] = leases[j], leases[i] })
		releaseAll(leases)
		for left := 7; left >= 0; left-- {
			r.drain(left)
			r.expect(0, left, 0)
			r.equal("the coldest is closed", leases[7-left].Value().Closed(), true)
		}
	})
}

func TestADrainIsRefilledToMinIdleLaterNotAtOnce(t *testing.T) {
	bubble(t, config{MinIdle: 3}, behaviour{}, func(r *rig) {
		r.pass(100 * ms)
		r.drain(0)
		r.expect(0, 0, 0)
		r.pass(time.Second)
		r.expect(0, 3, 0)
	})
}

func TestControlMethodsDoNotWaitOnTheNetwork(t *testing.T) {
	bubble(t, config{MaxConns: 4, MaxCapacity: 8}, behaviour{DialTime: time.Second, CloseTime: time.Second}, func(r *rig) {
		r.warm(4)
		start := time.Now()
		r.drain(3)
		r.resize(2)
		r.Reset()
		r.ask()
		r.resize(8)
		r.equal("time taken", time.Since(start), time.Duration(0))
	})
}

func TestShrinkingBelowTheDialsUnderWayKeepsNoSurplus(t *testing.T) {
	bubble(t, config{MaxConns: 8}, behaviour{DialTime: time.Second}, func(r *rig) {
		r.askMany(8)
		r.resize(2)
		r.pass(5 * time.Second)
		r.expect(2, 0, 6)
		r.equal("connections", r.seen().Size, 2)
	})
}

func TestPeakMissesNoBurstBetweenTheControllersSamples(t *testing.T) {
	bubble(t, config{MaxConns: 20, Controller: controlled}, behaviour{}, func(r *rig) {
		r.warm(20)
		for _, burst := range []int{7, 1, 13} {
			r.ResetPeak()
			r.pass(130 * ms)
			r.warm(burst)
			r.pass(time.Second)
			r.equal("peak", r.Stats().Peak.ActiveConnections, burst)
		}
	})
}

func TestTheControllerGrowsTheLimitUnlessAnOperatorSetIt(t *testing.T) {
	bubble(t, config{MaxConns: 4, MaxCapacity: 16, Controller: controlled}, behaviour{}, func(r *rig) {
		busy := func() {
			load.Start(time.Minute).Callers(r.Context(), 32, 0, 20*time.Second, r.queries(uniform(30*ms, 40*ms)))
		}
		r.resize(6)
		busy()
		r.pass(10 * time.Minute)
		r.equal("limit", r.Stats().MaxConnections, 6)
		r.resize(4)
		busy()
		r.equal("limit, when it was set to MaxConns", r.Stats().MaxConnections, 4)
		r.ResumeControl()
		busy()
		r.equal("limit", r.Stats().MaxConnections, 16)
		r.pass(10 * time.Minute)
		r.equal("at rest", r.Stats().Watermark, wm.Watermark{MaxConnections: 4})
	})
}

func TestControlMethodsReportWhatTheyChanged(t *testing.T) {
	bubble(t, config{Name: "ledger", MaxConns: 8}, behaviour{}, func(r *rig) {
		r.warm(5)
		for range 2 {
			r.resize(7)
			r.drain(2)
		}
		events := slices.Concat(r.eventsOf(wm.EventResize), r.eventsOf(wm.EventDrain))
		r.equal("events", len(events), 2)
		for i, want := range [][2]int{{7, 5}, {3, 2}} {
			e := events[i]
			r.equal("count and idle", [2]int{e.Count, e.Watermark.IdleConnections}, want)
			r.equal("name, time and reason", e.Pool == "ledger" && e.Time.Equal(time.Now()) && e.Reason != "", true)
		}
	})
}

func TestPeakIdleMissesNoMomentAfterAConnectionWasReplaced(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		r.warm(1)
		r.take().Destroy()
		r.ResetPeak()
		r.warm(1)
		r.take()
		r.equal("peak idle", r.Stats().Peak.IdleConnections, 1)
	})
}
