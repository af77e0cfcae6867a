package scenario_test

import (
	"maps"
	"math"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/scenario"
)

func baseLine(t *testing.T, name string, m scenario.Measure) scenario.Line {
	for _, s := range scenario.All() {
		for _, line := range s.Lines(scenario.Base) {
			if s.Name == name && line.Measure == m {
				return line
			}
		}
	}
	t.Fatalf("%s does not measure %q", name, m.Label)
	return scenario.Line{}
}

func TestATargetIsMetAtItsBoundAndMissedBeyond(t *testing.T) {
	for _, c := range []struct {
		scenario    string
		measure     scenario.Measure
		met, missed float64
	}{
		{"killed", scenario.Failed, 0, 1},
		{"restart", scenario.Failed, 5, 6},
		{"silent", scenario.Failed, 100, 101},
		{"silent", scenario.LastFailure, 1500, 1501},
		{"silent", scenario.FirstSuccess, 1000, math.Inf(1)},
		{"silent-idle", scenario.FirstSuccess, 2500, 2501},
		{"refused", scenario.Dials, 100, 101},
		{"role-limit", scenario.ToldFullAfter, 1000, 999},
		{"overload", scenario.Goodput, 90, 89.9},
		{"overload", scenario.Destroyed, 50, 51},
		{"spike", scenario.Worst, 40, 41},
		{"spike", scenario.OpenAfter, 8, 9},
		{"lifetime", scenario.SlowAcquires, 10, 11},
		{"ramp", scenario.SlowAcquires, 1, 2},
	} {
		line, rival := baseLine(t, c.scenario, c.measure), scenario.Figures{c.measure: 200}
		for value, want := range map[float64]scenario.Verdict{c.met: scenario.Met, c.missed: scenario.Missed} {
			if target, got := line.Judge(scenario.Figures{c.measure: value}, rival); got != want {
				t.Errorf("%s: %s of %v against %q is %q, want %q", c.scenario, c.measure.Label, value, target, got, want)
			}
		}
	}
}

func TestATargetIsNotMetWithoutItsFigures(t *testing.T) {
	if _, got := baseLine(t, "spike", scenario.Worst).Judge(scenario.Figures{scenario.Worst: 1}, nil); got != scenario.NoRival {
		t.Errorf("without the rival's: %q", got)
	}
	if _, got := baseLine(t, "killed", scenario.Failed).Judge(scenario.Figures{}, nil); got != scenario.Missed {
		t.Errorf("without Tidemark's: %q", got)
	}
}

func TestEveryScenarioHasFourDistinctVariants(t *testing.T) {
	for _, s := range scenario.All() {
		seen := map[string]bool{}
		for _, v := range []scenario.Variant{scenario.Base, scenario.Small, scenario.Large, scenario.Brief} {
			seen[s.Describe(v)] = true
		}
		if len(seen) != 4 {
			t.Errorf("%s: %v", s.Name, seen)
		}
	}
}

func TestMedianIsTakenForEachMeasure(t *testing.T) {
	runs := []scenario.Figures{
		{scenario.Failed: 9, scenario.Worst: 1},
		{scenario.Failed: 1, scenario.Worst: math.Inf(1)},
		{scenario.Failed: 2, scenario.Worst: 5},
	}
	if got := scenario.Median(runs); !maps.Equal(got, scenario.Figures{scenario.Failed: 2, scenario.Worst: 5}) {
		t.Errorf("of three: %v", got)
	}
	if got := scenario.Median(runs[:2])[scenario.Failed]; got != 5 {
		t.Errorf("of two: %v", got)
	}
}
