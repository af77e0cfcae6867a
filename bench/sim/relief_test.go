package sim

import (
	"slices"
	"testing"
)

// Each row runs one trace on one seed. TestTableOfPressure runs them on many, and at other scales.
func TestPromisesUnderPressure(t *testing.T) {
	type check = func(figures) bool
	serves := func(rate float64) check { return func(f figures) bool { return f.throughput >= rate } }
	failsAtMost := func(percent float64) check { return func(f figures) bool { return f.failed <= percent } }
	waitsAtMost := func(p99 float64) check { return func(f figures) bool { return f.p99 <= p99 && f.failed == 0 } }
	shares := func(rate float64) check {
		return func(f figures) bool { return f.throughput >= rate && f.failed == 0 && f.most <= 2 && f.dials <= 1 }
	}
	promises := map[string]check{
		"fleet":                func(f figures) bool { return shares(890)(f) && f.least >= 0.5 },
		"steady_fleet":         shares(900),
		"knee_rises":           failsAtMost(0),
		"knee_falls":           serves(540),
		"knee_returns":         serves(520),
		"heavy_tail":           waitsAtMost(0),
		"leap_preset":          waitsAtMost(70),
		"leap_from_16":         waitsAtMost(200),
		"slow_dials":           waitsAtMost(300),
		"rare_bursts":          waitsAtMost(160),
		"longer_holds":         waitsAtMost(100),
		"longer_holds_from_10": waitsAtMost(100),
		"longer_holds_slow":    failsAtMost(0),
		"longer_holds_few":     serves(0.9 * 35),
		"longer_holds_full":    serves(0.95 * 20 / 0.385),
		"slow_tenth_from_4":    failsAtMost(0),
		"slow_tenth_from_10":   failsAtMost(0),
		"slow_half":            failsAtMost(10),
		"slow_half_busy":       failsAtMost(10),
		"rare_long_holds":      serves(700),
		"quick_fifth":          serves(0.9 * 497),
		"slow_surge":           failsAtMost(20),
		"slow_and_roomy":       serves(0.9 * 20),
		"spared_too_low":       serves(0.85 * 917),
		"spared_too_high":      serves(0.85 * 917),
		"too_low":              shares(0.9 * 400),
		"too_high":             shares(0.9 * 400),
		"too_high_unsteady":    serves(0.8 * 400),
		"five_too_high":        shares(0.9 * 500),
		"five_too_low":         shares(0.9 * 500),
		"levels_off":           shares(0.95 * 400),
		"no_knee":              serves(0.97 * 200),
		"crowded":              serves(0.97 * 340),
		"nested":               failsAtMost(0),
		"locked":               failsAtMost(0),
	}
	for _, trace := range pressureTraces {
		pools := []variant{{"ours", ours}}
		if trace.name != "steady_fleet" { // Its variants take long, and fleet has the same.
			pools = append(pools, trace.variants...)
		}
		for _, p := range pools {
			t.Run(trace.name+"/"+p.name, func(t *testing.T) {
				t.Parallel()
				if f := trace.measure(t, scaled{size: 1, pace: 1, seed: 1}, p.open); !promises[trace.name](f) {
					t.Errorf("%+v", f)
				}
			})
		}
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
func TestSlowerWorkCostsAPoolWithFewLoansATwentiethAtMost(t *testing.T) {
	const runs = 10
	trace := traceNamed("longer_holds_few")
	var mean float64
	for z := (scaled{size: 1, pace: 1, seed: 1}); z.seed <= runs; z.seed++ {
		mine, fixed := trace.measure(t, z, ours), trace.measure(t, z, fixedAt(trace.build(z).maxConns))
		if mean += mine.throughput / runs; mine.throughput < fixed.throughput {
			t.Errorf("seed %d: %.1f were served a second, and %.1f by a pool fixed at MaxConns", z.seed, mine.throughput, fixed.throughput)
		}
	}
	if t.Logf("%.1f of 35 a second were served", mean); mean < 0.95*35 {
		t.Error("want 95% at least")
	}
}

func traceNamed(name string) pressureTrace {
	return pressureTraces[slices.IndexFunc(pressureTraces, func(p pressureTrace) bool { return p.name == name })]
}
