package wm_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

func TestErrorsAreReportedAndOnlyAClosedPoolEndsTheLoop(t *testing.T) {
	control(t, plain, wm.Bounds{MaxConns: 10, MaxCapacity: 20}, wm.Config{}, func(r *rig) {
		errSample, errResize := errors.New("no figures"), errors.New("no resize")
		r.edit(func() { r.err = errSample })
		r.load(100, 200*ms)
		r.edit(func() { r.err, r.resizeErr = nil, errResize })
		r.load(100, second)
		r.edit(func() { r.resizeErr = nil })
		r.want("limit once the pool obeys", r.load(100, minute).MaxConnections, 20)

		r.edit(func() { r.err = wm.ErrPoolClosed })
		r.want("Run's error", <-r.ended, wm.ErrPoolClosed)
		synctest.Wait()
		r.want("errors", r.errs, []error{errSample, errSample, errResize})
		r.want("events for them", len(r.take(wm.EventError)), 3)
	})
}

func TestRunEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := wm.NewController(&plainPool{limit: 1}, wm.Bounds{MaxConns: 1}, wm.Config{}, wm.Hooks{
			OnError: func(err error) { t.Errorf("OnError got %v", err) },
		})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), minute)
		defer cancel()
		if err := c.Run(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Run returned %v", err)
		}
	})
}

func TestStepComesToRestInFewCallsOnceThePoolIsUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &plainPool{limit: 10, demand: 20}
		c, err := wm.NewController(p, wm.Bounds{MaxConns: 10, MaxCapacity: 20}, wm.Config{}, wm.Hooks{})
		if err != nil {
			t.Fatal(err)
		}
		step := func() time.Duration {
			next, err := c.Step(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(next)
			return next
		}
		for range 3 {
			p.edit(func() { p.demand = 20 })
			for range 100 {
				if next := step(); next != 100*ms {
					t.Fatalf("a busy pool is to be sampled in %v", next)
				}
			}
			p.edit(func() { p.demand = 0 })
			for calls := 0; step() > 0; calls++ {
				if calls > 70 {
					t.Fatal("the controller does not come to rest")
				}
			}
			if p.open != 0 || p.limit != 10 {
				t.Fatalf("at rest with %d open and a limit of %d", p.open, p.limit)
			}
			time.Sleep(24 * time.Hour)
		}
	})
}

func TestBadSettingsNameTheField(t *testing.T) {
	check := func(field string, bounds wm.Bounds, cfg wm.Config) {
		if _, err := wm.NewController(&plainPool{}, bounds, cfg, wm.Hooks{}); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%+v, %+v: %v, want an error about %s", bounds, cfg, err, field)
		}
	}
	for field, configs := range map[string][]wm.Config{
		"HighMark":        {{HighMark: 101}, {HighMark: 0.8}, {HighMark: math.NaN()}, {HighMark: 40, LowMark: 40}},
		"LowMark":         {{LowMark: -1}, {LowMark: 85}},
		"StepPercent":     {{StepPercent: math.Inf(1)}, {StepPercent: 5, StepCount: 5}},
		"FallbackPercent": {{FallbackPercent: 0.6}},
		"Interval":        {{Interval: -1}},
		"ShrinkStep":      {{ShrinkStep: -1}},
		"TripOnSpike":     {{TripOnSpike: 1}, {TripOnSpike: math.NaN()}},
		"TripOnSwings":    {{TripOnSwings: 1}},
	} {
		for _, cfg := range configs {
			check(field, wm.Bounds{MaxConns: 1}, cfg)
		}
	}
	for field, bounds := range map[string]wm.Bounds{
		"MaxConns": {}, "MaxCapacity": {MaxConns: 2, MaxCapacity: 1},
		"MinIdle": {MaxConns: 1, MinIdle: 2}, "MinConns": {MaxConns: 1, MinConns: -1},
	} {
		check(field, bounds, wm.Config{})
	}
}

func TestADefaultMarkNeverContradictsOneThatWasSet(t *testing.T) {
	cfg := wm.Config{HighMark: 20}
	if low, high := cfg.Marks(); low != 10 || high != 20 || cfg.Validate() != nil {
		t.Errorf("marks %v and %v: %v", low, high, cfg.Validate())
	}
}
