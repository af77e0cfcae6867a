package compare

import (
	"fmt"
	"slices"
	"testing"
)

// Some workloads turn on luck, such as which caller gets a silent connection, and
// database/sql picks among its waiters at random. Two runs then say little of the
// noise. So a run that looks worse is held against more runs of the old pool, and
// the new pool must be worse a second time.
const (
	maxOldRuns = 8
	maxNewRuns = 5
)

// A Trial is the runs of a workload, and their verdict.
type Trial struct {
	Workload *Workload
	Old      []*Result
	// New is the run that the verdict describes.
	New     *Result
	Verdict Verdict
	// Once has what was worse in only one of the new pool's runs. It does not fail the workload.
	Once []Finding
}

// Try runs w on two pools, and judges the second by the first. It makes no more
// runs than the verdict needs: one of each, if they do not clearly differ.
func Try(t *testing.T, w *Workload, oldPool, newPool Opener) *Trial {
	trial := &Trial{Workload: w}
	if err := trial.decide(t, oldPool, newPool); err != nil {
		trial.Verdict = Verdict{Worse: []Finding{{KindBroken, err.Error()}}}
	}
	return trial
}

func (t *Trial) decide(test *testing.T, oldPool, newPool Opener) (err error) {
	var noise uint64
	run := func(which string, open Opener) (*Result, error) {
		noise++
		result, err := Run(test, t.Workload, open, noise)
		if err != nil {
			err = fmt.Errorf("the %s pool: %w", which, err)
		}
		return result, err
	}
	if t.New, err = run("new", newPool); err != nil {
		return err
	}
	for len(t.Old) < t.oldRunsNeeded() {
		old, err := run("old", oldPool)
		if err != nil {
			return err
		}
		t.Old = append(t.Old, old)
		t.Verdict = Judge(t.Workload, t.Old, t.New)
	}
	if len(t.Verdict.Worse) == 0 || t.missedTarget() {
		return nil
	}
	for range maxNewRuns - 1 {
		again, err := run("new", newPool)
		if err != nil || len(Judge(t.Workload, t.Old, again).Worse) > 0 {
			return err
		}
	}
	t.Once, t.Verdict = t.Verdict.Worse, Verdict{}
	return nil
}

func (t *Trial) oldRunsNeeded() int {
	switch {
	case len(t.Verdict.Worse) > 0 && !t.missedTarget():
		return maxOldRuns
	case len(t.Verdict.Worse)+len(t.Verdict.Better) > 0:
		return 2
	}
	return 1
}

// missedTarget says whether the workload has failed, whatever the old pool does.
func (t *Trial) missedTarget() bool {
	return slices.ContainsFunc(t.Verdict.Worse, func(f Finding) bool { return f.Kind == KindTarget })
}
