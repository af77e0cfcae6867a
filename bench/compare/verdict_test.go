package compare_test

import (
	"os/exec"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

// The command runs the workloads, since it is built without the race detector, which makes them ten times as slow.
func TestTidemarkIsNoWorseThanTheOldPools(t *testing.T) {
	report, err := exec.CommandContext(t.Context(), "go", "run", "./cmd/compare", "-seeds", "100").CombinedOutput()
	t.Logf("%s", report)
	if err != nil {
		t.Error(err)
	}
}

// In this workload only Low callers wait for a cold pool's first dials. If they wake a controller
// that then disregards them, it spins, virtual time stands still, and the run never ends.
func TestLowWaitersAloneDoNotKeepWakingTheController(t *testing.T) {
	w := compare.RandomWithPriorities(3021)
	if _, err := compare.Run(t, &w, compare.New); err != nil {
		t.Fatal(err)
	}
}
