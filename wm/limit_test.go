package wm_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// These tests give Grow and Relieve exact figures. Package bench/sim gives them random load on real pools.

// limitsDuring returns the lowest and the highest limit under a load.
func (r *rig) limitsDuring(demand int, d time.Duration) (lowest, highest int) {
	lowest = math.MaxInt
	for range d / (100 * ms) {
		limit := r.load(demand, 100*ms).MaxConnections
		lowest, highest = min(lowest, limit), max(highest, limit)
	}
	return lowest, highest
}

// wantLimitNear gives the search a time, and then wants both ends of its swing within one move of the best size.
func (r *rig) wantLimitNear(best, demand int, after time.Duration) {
	r.t.Helper()
	r.load(demand, after)
	if lowest, highest := r.limitsDuring(demand, 20*second); lowest < best*3/4-1 || highest > best*3/2+2 {
		r.t.Errorf("at %v the limit is from %d to %d, want it near %d", time.Since(r.start), lowest, highest, best)
	}
}

func (r *rig) serveWith(throughput func(active int) int64) {
	r.edit(func() { r.throughput = throughput })
}

// crowdedPast loses a fifth of its throughput for each multiple of its best size.
func crowdedPast(best int) func(int) int64 {
	return func(active int) int64 { return bestAt(best)(active) * int64(5*best) / int64(4*best+max(active, best)) }
}

func TestGrowStepsAtTheHighMarkAndJumpsForAQueue(t *testing.T) {
	for name, c := range map[string]struct {
		cfg    wm.Config
		demand int
		limits []int
	}{
		"the high mark":  {wm.Config{}, 40, []int{55}},
		"a long queue":   {wm.Config{}, 500, []int{100, 200, 300}},
		"a step was set": {wm.Config{StepCount: 3}, 500, []int{53}},
	} {
		control(t, rich, wm.Bounds{MaxConns: 50, MaxCapacity: 300}, c.cfg, func(r *rig) {
			r.want("limit under the mark", r.load(39, minute).MaxConnections, 50)
			r.load(c.demand, 1200*ms)
			r.want(name, r.counts(wm.EventResize), c.limits)
		})
	}
}

func TestGrowReachesMaxCapacityWhenNoLoanEnds(t *testing.T) {
	for _, as := range []face{plain, rich} {
		control(t, as, wm.Bounds{MaxConns: 4, MaxCapacity: 40}, wm.Config{}, func(r *rig) {
			r.serveWith(bestAt(0))
			r.want("limit", r.load(100, 15*second).MaxConnections, 40)
		})
	}
}

func TestGrowFollowsHoldsThatLengthenAtNoCostToTheServer(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50, MaxCapacity: 300}, wm.Config{}, func(r *rig) {
		r.load(30, minute)
		r.serveWith(func(active int) int64 { return 4 * int64(active) })
		lowest, _ := r.limitsDuring(150, 2*second)
		r.want("lowest limit", lowest, 50)
		r.want("callers who wait", r.load(150, ms).WaitingRequests, 0)
	})
}

func TestATrialEndsThoughDialsNeverDo(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 30, MaxCapacity: 200}, wm.Config{}, func(r *rig) {
		r.load(20, minute)
		r.edit(func() { r.throughput, r.window.Opening = bestAt(10), 1 })
		r.wantLimitNear(10, 500, 30*second)
	})
}

func TestRelieveTakesBackACutThatShortensNoHold(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40}, wm.Config{}, func(r *rig) {
		r.load(30, minute)
		r.serveWith(func(int) int64 { return 200 })
		for r.load(100, 100*ms).MaxConnections > 20 {
			if time.Since(r.start) > 2*minute {
				t.Fatal("the limit was never cut")
			}
		}
		r.serveWith(func(active int) int64 { return 5 * int64(active) })
		_, highest := r.limitsDuring(100, 4*second)
		r.want("highest limit", highest, 40)
	})
}

// The server's lock lets 200 loans a second through at any limit. Below 20, callers who need no lock time out in the queue.
func TestRelieveReturnsToMaxConnsWhenALowerLimitStarvesCallers(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40}, wm.Config{}, func(r *rig) {
		r.load(30, minute)
		r.serveWith(func(active int) int64 {
			if active < 20 {
				return 200
			}
			return 300
		})
		var starved time.Duration
		for range 2 * minute / (100 * ms) {
			if r.load(100, 100*ms).MaxConnections < 20 {
				starved += 100 * ms
				r.edit(func() { r.window.Timeouts += 10 })
			}
		}
		if starved == 0 || starved > 10*second {
			t.Errorf("callers starved for %v of two minutes, want one short spell", starved)
		}
	})
}

// One pool of a fleet gains from each connection that it adds, at the others' cost. If its search
// ended with the return to MaxConns, Grow would leap to the ceiling at once.
func TestTheSearchGoesOnAfterAReturnToMaxConns(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40, MaxCapacity: 400}, wm.Config{}, func(r *rig) {
		r.load(30, minute)
		r.serveWith(func(int) int64 { return 300 })
		r.load(1000, minute)
		r.serveWith(func(int) int64 { return 100 })
		for range 20 * second / (100 * ms) {
			if r.load(1000, 100*ms).MaxConnections >= 40 {
				break
			}
			r.edit(func() { r.window.Timeouts += 10 })
		}
		r.serveWith(func(active int) int64 { return 10 * int64(active) })
		if lowest, highest := r.limitsDuring(1000, 2*second); lowest < 40 || highest > 80 {
			t.Errorf("just after the return the limit is %d to %d, want a swing above 40", lowest, highest)
		}
		if _, highest := r.limitsDuring(1000, 30*second); highest < 400 {
			t.Errorf("on a server with room the limit reached only %d", highest)
		}
	})
}

func TestRelieveCutsNothingOnceTheQueueHasGone(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40}, wm.Config{}, func(r *rig) {
		r.load(30, minute)
		r.load(100, 5*second)
		r.serveWith(func(int) int64 { return 1 }) // as when only a few long loans are left
		if lowest, _ := r.limitsDuring(10, 15*second); lowest < 26 {
			t.Errorf("the limit fell to %d, which is more than one swing", lowest)
		}
	})
}

func TestRelieveFollowsAServerThatSlowsFurtherDuringACut(t *testing.T) {
	for delay := second; delay <= 6*second; delay += second {
		control(t, rich, wm.Bounds{MaxConns: 200}, wm.Config{}, func(r *rig) {
			r.load(30, minute)
			r.serveWith(crowdedPast(20))
			r.load(500, delay)
			r.serveWith(crowdedPast(4))
			r.wantLimitNear(4, 500, minute)
		})
	}
}

func TestTheLimitStaysAtMaxConnsWhileLoansAreBeingDestroyed(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 10, MaxCapacity: 40}, wm.Config{}, func(r *rig) {
		r.want("limit on a sound server", r.load(39, minute).MaxConnections, 40)
		r.edit(func() { r.throughput, r.discards = bestAt(0), 40 })
		r.want("limit", r.load(100, 10*second).MaxConnections, 10)
		r.edit(func() { r.throughput, r.discards = bestAt(1000), 0 })
		r.want("limit afterwards", r.load(39, 20*second).MaxConnections, 40)
	})
}

func TestRelieveFindsTheBestSizeFromBothSides(t *testing.T) {
	for best := 4; best <= 60; best += 7 {
		for _, maxConns := range []int{2, 200} {
			control(t, rich, wm.Bounds{MaxConns: maxConns, MaxCapacity: 200}, wm.Config{}, func(r *rig) {
				r.serveWith(bestAt(best))
				r.wantLimitNear(best, 500, minute)
			})
		}
	}
}

func TestRelieveFollowsAServerThatChanges(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 30, MaxCapacity: 200}, wm.Config{}, func(r *rig) {
		for _, best := range []int{40, 10, 90, 20} {
			r.serveWith(bestAt(best))
			r.wantLimitNear(best, 500, 30*second)
		}
		r.want("limit once the pressure has ended", r.load(5, 15*second).MaxConnections, 30)
	})
}

func TestRelieveKeepsItsFloor(t *testing.T) {
	for minIdle, floor := range map[int]int{0: 2, 7: 7} {
		control(t, rich, wm.Bounds{MaxConns: 30, MinIdle: minIdle}, wm.Config{}, func(r *rig) {
			r.serveWith(bestAt(1))
			lowest, _ := r.limitsDuring(500, 2*minute)
			r.want("lowest limit", lowest, floor)
		})
	}
}

func TestRelieveSeldomProbesAServerThatHasRoom(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40}, wm.Config{}, func(r *rig) {
		r.load(100, 10*second)
		r.take(wm.EventResize)
		r.load(100, 160*second)
		r.want("moves down and back", len(r.take(wm.EventResize)), 2*10)
	})
}

func TestRelieveSwingsWithTheClock(t *testing.T) {
	for _, delay := range []time.Duration{0, 700 * ms, 1300 * ms} {
		control(t, rich, wm.Bounds{MaxConns: 30}, wm.Config{}, func(r *rig) {
			r.serveWith(bestAt(20))
			r.load(0, delay)
			r.load(500, minute)
			for _, e := range r.take(wm.EventResize)[20:] {
				if rose := e.Count > e.Watermark.MaxConnections; rose != (e.Time.Unix()%2 == 0) || e.Time.Nanosecond() > int(100*ms) {
					t.Errorf("the limit went from %d to %d at %v", e.Watermark.MaxConnections, e.Count, e.Time)
				}
			}
		})
	}
}

func TestRelieveBacksOutOfADeadlockAndRemembersIt(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 40}, wm.Config{}, func(r *rig) {
		var stalls []bool
		r.serveWith(func(active int) int64 {
			if stalls = append(stalls, active <= 24); active <= 24 {
				return 0
			}
			return 100
		})
		r.load(100, 5*minute)
		r.edit(func() {
			if n := len(slices.DeleteFunc(stalls, func(stalled bool) bool { return !stalled })); n == 0 || n > 15 {
				t.Errorf("%d samples in five minutes found a deadlock, want a few", n)
			}
		})
	})
}

func TestRelieveJudgesOverloadThatComesAndGoes(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 4, MaxCapacity: 200}, wm.Config{}, func(r *rig) {
		r.serveWith(bestAt(20))
		for range 200 {
			r.load(500, 500*ms)
			r.load(0, 500*ms)
		}
		r.wantLimitNear(20, 500, 0)
	})
}

func TestRelieveSearchesThroughRepeatedTrips(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 2, MaxCapacity: 200}, wm.Config{TripOnQueue: true}, func(r *rig) {
		for _, best := range []int{40, 20} {
			r.serveWith(bestAt(best))
			for range 200 {
				r.load(500, second)
				r.edit(func() { // as a probe that succeeds would
					if r.circuit == wm.CircuitHalfOpen {
						r.circuit = wm.CircuitClosed
					}
				})
			}
			r.wantLimitNear(best, 500, 0)
		}
	})
}
