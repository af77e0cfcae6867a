package compare_test

import (
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

// knownWorse has the workloads in which Tidemark is known to do worse, and why.
var knownWorse = map[string]string{
	"sql/failover/dark-host-remembered": "a driver.Connector hides its hosts",

	"83":  "refused dials",
	"94":  "killed sessions",
	"112": "killed sessions",
	"115": "silent sessions",
	"129": "a class that always failed is served, and takes longer turns",
	"157": "killed sessions",
	"181": "quick and slow queries have the same deadline, and so are shed alike",
	"199": "in some runs: a class that nearly always failed is served, and takes longer turns",
}

// database/sql picks among its waiters by dice that cannot be seeded, so a seed near a margin
// falls on either side of it. This many of sqlpool's may.
const mostByChance = 2

// The command runs the workloads, since it is built without the race detector, which makes them ten times as slow.
func TestTidemarkIsNoWorseThanTheOldPools(t *testing.T) {
	report, err := exec.CommandContext(t.Context(), "go", "run", "./cmd/compare", "-seeds", "200").CombinedOutput()
	if !regexp.MustCompile(`(?m)^` + strconv.Itoa(200+len(compare.Fixed())) + ` workloads in`).Match(report) {
		t.Fatalf("the comparison did not finish: %v\n%s", err, report)
	}
	byChance := 0
	for _, worse := range regexp.MustCompile(`(?m)^WORSE (\S+)\n(?: .*\n)*`).FindAllSubmatch(report, -1) {
		name := string(worse[1])
		if knownWorse[name] != "" {
			continue
		}
		if seed, err := strconv.ParseUint(name, 10, 64); err == nil && compare.Random(seed).Pool.SQL && byChance < mostByChance {
			byChance++
			t.Logf("%s", worse[0])
			continue
		}
		t.Errorf("%s", worse[0])
	}
}

// In this workload only Low callers wait for a cold pool's first dials. If they wake a controller
// that then disregards them, it spins, virtual time stands still, and the run never ends.
func TestLowWaitersAloneDoNotKeepWakingTheController(t *testing.T) {
	w := compare.RandomWithPriorities(3021)
	if _, err := compare.Run(t, &w, compare.New, 1); err != nil {
		t.Fatal(err)
	}
}
