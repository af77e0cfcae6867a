package compare

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// One run turns on luck, such as which caller gets a silent connection, or whom database/sql picks
// among its waiters. So a workload that looks harmed is judged on this many fresh draws instead.
const redraws = 16

// A Trial is the runs of a workload, and their verdict.
type Trial struct {
	Workload *Workload
	// First is the workload as it was given. Targets apply to this run.
	First Pair
	// Redrawn is empty unless First gave reason to look closer.
	Redrawn []Pair
	Verdict Verdict
}

// Try runs w on two pools, and judges the second by the first.
func Try(t *testing.T, w *Workload, oldPool, newPool Opener) *Trial {
	trial := &Trial{Workload: w}
	if err := trial.decide(t, oldPool, newPool); err != nil {
		trial.Verdict = Verdict{Worse: []Finding{{Kind: KindBroken, Text: err.Error()}}}
	}
	return trial
}

func (t *Trial) decide(test *testing.T, oldPool, newPool Opener) (err error) {
	runBoth := func(w *Workload) (pair Pair, err error) {
		if pair.New, err = Run(test, w, newPool); err != nil {
			return pair, fmt.Errorf("the new pool: %w", err)
		}
		if pair.Old, err = Run(test, w, oldPool); err != nil {
			return pair, fmt.Errorf("the old pool: %w", err)
		}
		return pair, nil
	}
	w := t.Workload
	if t.First, err = runBoth(w); err != nil {
		return err
	}
	judged := []Pair{t.First}
	if _, known := knownHarm[w.Name]; known || isSuspect(w, t.First) {
		for draw := range uint64(redraws) {
			pair, err := runBoth(w.redrawn(draw))
			if err != nil {
				return err
			}
			t.Redrawn = append(t.Redrawn, pair)
		}
		judged = t.Redrawn // The first pair was picked for looking bad, and would bias the mean.
	}
	t.Verdict = Judge(w, judged)
	for _, target := range w.Targets {
		if miss := target(t.First.New); miss != "" {
			t.Verdict.Worse = append(t.Verdict.Worse, Finding{Kind: KindTarget, Text: miss})
		}
	}
	return nil
}

// redrawn returns w with other arrivals and statements, and its faults up to 2% earlier or later.
func (w Workload) redrawn(draw uint64) *Workload {
	d := rand.New(rand.NewPCG(w.Seed, ^draw))
	w.Seed, w.Faults = d.Uint64(), slices.Clone(w.Faults)
	shift := 0.98 + 0.04*d.Float64()
	for i := range w.Faults {
		w.Faults[i].At = scale(w.Faults[i].At, shift)
	}
	return &w
}
