package sim

import (
	"slices"
	"testing"
)

// Each row runs one trace of pressure_test.go on one seed. TestTableOfPressure runs them all on many.
func TestPromisesUnderPressure(t *testing.T) {
	together := func(f figures) bool { return f.least >= 0.5 && f.most <= 2 }
	fleetHolds := func(f figures) bool { return f.throughput >= 890 && f.failed == 0 }
	noneFails := func(f figures) bool { return f.failed == 0 }
	nearBest := func(f figures) bool { return f.throughput >= 0.9*400 && f.dials <= 1 }
	for _, c := range []struct {
		trace, pool string
		open        opener
		holds       func(figures) bool
	}{
		{"fleet", "ours", ours, func(f figures) bool { return fleetHolds(f) && together(f) }},
		{"fleet", "skewed", skewed, fleetHolds},
		{"fleet", "quarter_fixed", quarterFixed, fleetHolds},
		{"knee_rises", "ours", ours, noneFails},
		{"knee_falls", "ours", ours, func(f figures) bool { return f.throughput >= 540 }},
		{"knee_falls", "external", external, func(f figures) bool { return f.throughput >= 540 }},
		{"heavy_tail", "ours", ours, func(f figures) bool { return f.p99 == 0 }},
		{"leap_preset", "ours", ours, func(f figures) bool { return f.p99 <= 70 }},
		{"leap_from_16", "ours", ours, noneFails},
		{"longer_holds", "ours", ours, noneFails},
		{"longer_holds_full", "ours", ours, func(f figures) bool { return f.throughput >= 0.95*20/0.385 }},
		{"too_low", "ours", ours, nearBest},
		{"too_high", "ours", ours, nearBest},
		{"no_knee", "ours", ours, func(f figures) bool { return f.throughput >= 0.97*200 }},
	} {
		t.Run(c.trace+"/"+c.pool, func(t *testing.T) {
			if f := traceNamed(c.trace).measure(t, scaled{size: 1, pace: 1, seed: 1}, c.open); !c.holds(f) {
				t.Errorf("%+v", f)
			}
		})
	}
}

// Where the best limit is the highest, the swings that find this out cost a few percent.
func TestCallersThatNeedTwoConnectionsKeepTheThroughputOfAFixedPool(t *testing.T) {
	z := scaled{size: 1, pace: 1, seed: 1}
	for _, name := range []string{"nested", "locked"} {
		trace := traceNamed(name)
		mine, fixed := trace.measure(t, z, ours), trace.measure(t, z, trace.bestFixed(z))
		if mine.failed > 0 || mine.throughput < 0.97*fixed.throughput {
			t.Errorf("%s: %+v, and on a fixed pool %+v", name, mine, fixed)
		}
	}
}

// A pool that ends so few loans now and then cuts by chance. It must take that back, and not go on cutting.
func TestSlowerWorkCostsAPoolWithFewLoansATenthAtMost(t *testing.T) {
	const runs = 10
	trace := traceNamed("longer_holds_few")
	var mean float64
	for z := (scaled{size: 1, pace: 1, seed: 1}); z.seed <= runs; z.seed++ {
		mine, fixed := trace.measure(t, z, ours), trace.measure(t, z, fixedAt(trace.build(z).maxConns))
		if mean += mine.throughput / runs; mine.throughput < fixed.throughput {
			t.Errorf("seed %d: %.1f were served a second, and %.1f by a pool fixed at MaxConns", z.seed, mine.throughput, fixed.throughput)
		}
	}
	if t.Logf("%.1f of 35 a second were served", mean); mean < 0.9*35 {
		t.Error("want 90% at least")
	}
}

func traceNamed(name string) pressureTrace {
	return pressureTraces[slices.IndexFunc(pressureTraces, func(p pressureTrace) bool { return p.name == name })]
}
