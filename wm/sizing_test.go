package wm_test

import (
	"math"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

func TestWarmDialsAStepASecondUntilDemandIsUnderTheHighMark(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50}, wm.Config{}, func(r *rig) {
		r.want("size before demand has stayed", size(r.load(30, 250*ms)), 30)
		r.want("size after one step", size(r.load(30, second)), 35)
		r.want("size once settled", size(r.load(30, minute)), 40)
		r.want("steps", r.counts(wm.EventWarm), []int{5, 5})
	})
}

func TestWarmStepsAreBounded(t *testing.T) {
	for name, c := range map[string]struct {
		cfg                  wm.Config
		limit, demand, first int
	}{
		"at least one":          {wm.Config{StepPercent: 1}, 4, 1, 1},
		"five in a small pool":  {wm.Config{}, 1000, 1, 5},
		"at most the open ones": {wm.Config{}, 1000, 20, 20},
		"a fixed count":         {wm.Config{StepCount: 3}, 1000, 20, 3},
		"within the limit":      {wm.Config{}, 50, 48, 2},
		"no limit to speak of":  {wm.Config{}, math.MaxInt32, 2, 5},
	} {
		control(t, rich, wm.Bounds{MaxConns: c.limit}, c.cfg, func(r *rig) {
			r.load(c.demand, second)
			r.want(name, r.counts(wm.EventWarm), []int{c.first})
		})
	}
}

func TestWarmIgnoresAnUnusedPoolAndALoneBlip(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50}, wm.Config{}, func(r *rig) {
		r.load(0, minute)
		r.load(10, ms)
		r.load(0, minute)
		r.want("steps", r.counts(wm.EventWarm), []int{})
	})
}

func TestBurstsBetweenSamplesWarmThePoolAndKeepItWarm(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50}, wm.Config{}, func(r *rig) {
		for range 600 {
			r.load(10, ms)
			r.load(0, 499*ms)
		}
		r.want("steps", r.counts(wm.EventWarm), []int{5})
		r.want("closes", r.counts(wm.EventDrain), []int{})
	})
}

func TestWarmBacksOffAfterAFailedDial(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50}, wm.Config{}, func(r *rig) {
		r.edit(func() { r.dialsFail = true })
		r.load(10, 20*second)
		r.want("steps", len(r.take(wm.EventWarm)), 4)
	})
}

func TestAfterABurstThePoolFallsBackPausesAndShrinks(t *testing.T) {
	for name, as := range map[string]face{"plain": plain, "rich": rich} {
		control(t, as, wm.Bounds{MaxConns: 20, MaxCapacity: 100, MinIdle: 5}, wm.Config{}, func(r *rig) {
			r.want(name+" peak size", size(r.load(100, 20*second)), 100)
			r.want(name+" size before UnusedFor", size(r.load(2, 29*second)), 100)
			r.want(name+" fallback level", size(r.load(2, 65*second)), 60)
			r.want(name+" size in the stable period", size(r.load(2, 20*second)), 60)
			end := r.load(2, 3*minute)
			r.want(name+" idle at the end", end.IdleConnections, 5)
			r.want(name+" limit at the end", end.MaxConnections, 20)

			var last time.Time
			for _, e := range r.take(wm.EventDrain) {
				if e.Count > 2 || e.Time.Sub(last) < 3*second {
					t.Errorf("%s: closed %d, %v after the last step", name, e.Count, e.Time.Sub(last))
				}
				last = e.Time
			}
		})
	}
}

func TestShrinkStopsAtItsFloors(t *testing.T) {
	for name, c := range map[string]struct {
		bounds       wm.Bounds
		demand, size int
	}{
		"nothing":                   {wm.Bounds{MaxConns: 100}, 0, 0},
		"MinConns":                  {wm.Bounds{MaxConns: 100, MinConns: 7}, 1, 7},
		"MinIdle":                   {wm.Bounds{MaxConns: 100, MinIdle: 9}, 0, 9},
		"where Warm would fire":     {wm.Bounds{MaxConns: 100}, 20, 26},
		"the fallback level":        {wm.Bounds{MaxConns: 100}, 35, 60},
		"demand above the fallback": {wm.Bounds{MaxConns: 100}, 65, 100},
	} {
		control(t, rich, c.bounds, wm.Config{}, func(r *rig) {
			r.load(100, second)
			r.want(name, size(r.load(c.demand, 10*minute)), c.size)
			r.want(name+", dials", r.counts(wm.EventWarm), []int{})
		})
	}
}

func TestPeriodicLoadSettles(t *testing.T) {
	for _, half := range []time.Duration{second, 3 * second, 29 * second, 35 * second, 100 * second, 4 * minute} {
		control(t, rich, wm.Bounds{MaxConns: 20, MaxCapacity: 60}, wm.Config{}, func(r *rig) {
			for period := range 20 {
				if period == 10 {
					r.edit(func() { r.events = nil })
				}
				r.load(30, half)
				r.load(1, half)
			}
			r.want(half.String(), [][]int{r.counts(wm.EventWarm), r.counts(wm.EventDrain), r.counts(wm.EventResize)}, "[[] [] []]")
			r.want("size when the load has ended", size(r.load(0, 15*minute)), 0)
		})
	}
}

func TestOnlyTheFirstTwoOfRareBurstsFindThePoolCold(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 50}, wm.Config{}, func(r *rig) {
		var sizes []int
		for range 5 {
			r.load(50, second)
			sizes = append(sizes, size(r.load(0, 5*minute)))
		}
		r.want("sizes before the next burst", sizes, []int{0, 50, 50, 50, 50})
	})
}

func TestAnOperatorsLimitStandsUntilControlIsResumed(t *testing.T) {
	for _, as := range []face{plain, rich} {
		for _, limit := range []int{5, 10, 30} {
			control(t, as, wm.Bounds{MaxConns: 10, MaxCapacity: 40}, wm.Config{}, func(r *rig) {
				r.load(10, 2*second)
				r.edit(func() { r.limit, r.window.Pinned = limit, true })
				r.want("limit under load", r.load(100, minute).MaxConnections, limit)
				r.want("limit at rest", r.load(0, 10*minute).MaxConnections, limit)
				r.edit(func() { r.window.Pinned = false })
				r.controller.ResumeControl()
				r.want("limit at rest, once handed back", r.load(0, 10*minute).MaxConnections, 10)
				r.want("limit under load, once handed back", r.load(39, minute).MaxConnections, 40)
			})
		}
	}
}

func TestAnOperatorCanPinTheLimitThatTheControllerChose(t *testing.T) {
	control(t, rich, wm.Bounds{MaxConns: 10, MaxCapacity: 40}, wm.Config{}, func(r *rig) {
		limit := r.load(100, 2*second).MaxConnections
		r.edit(func() { r.window.Pinned = true })
		r.want("limit", r.load(100, minute).MaxConnections, limit)
	})
}

func TestEachCrossingOfAMarkIsOneEvent(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10}, wm.Config{HighMark: 70, LowMark: 20}, func(r *rig) {
		for _, c := range []struct {
			demand    int
			lasts     time.Duration
			high, low int
		}{{0, minute, 0, 0}, {9, 150 * ms, 0, 0}, {6, minute, 0, 0}, {7, minute, 1, 0}, {3, minute, 0, 0}, {2, minute, 0, 1}} {
			r.load(c.demand, c.lasts)
			r.want("high and low marks", []int{len(r.take(wm.EventHighMark)), len(r.take(wm.EventLowMark))}, []int{c.high, c.low})
		}
	})
}
