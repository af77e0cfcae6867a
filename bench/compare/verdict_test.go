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
	"34":  "in most runs: a pool of one, whose only dial is slow and then hangs",
	"83":  "after an outage that failed fewer callers, the queue is longer than one class can wait",
	"94":  "a class that the old pool fails is served, and so the others wait longer",
	"131": "four calls of a class are served where the old pool serves one, and they make its 90th percentile",
	"157": "a class that always times out leaves no spare connections, since dials follow the queue",
	"181": "quick and slow queries have the same deadline, and so are shed alike",

	"dials/sparse-in-the-dark":     "ten probes a second are many times what a few callers would dial",
	"sql/dials/sparse-in-the-dark": "the same",
}

// database/sql picks among its waiters by dice that cannot be seeded. So about one of sqlpool's seeds
// in 150 gets another verdict in a second run, where none of 3,000 of the drop-in's did. This many
// of sqlpool's may be worse. No pool may break.
const mostByChance = 2

var worseEntry = regexp.MustCompile(`(?m)^WORSE (\S+)\n(?: .*\n)*`)

// unexplained returns the entries of a report that neither knownWorse nor chance accounts for.
func unexplained(report string) (entries []string) {
	var byChance []string
	for _, match := range worseEntry.FindAllStringSubmatch(report, -1) {
		entry, name := match[0], match[1]
		switch seed, err := strconv.ParseUint(name, 10, 64); {
		case knownWorse[name] != "":
		case err == nil && compare.Random(seed).Pool.SQL:
			byChance = append(byChance, entry)
		default:
			entries = append(entries, entry)
		}
	}
	if len(byChance) > mostByChance {
		entries = append(entries, byChance...)
	}
	return append(entries, regexp.MustCompile(`(?m)^`+compare.KindBroken+`, in .*`).FindAllString(report, -1)...)
}

// The command runs the workloads, since it is built without the race detector, which makes them ten times as slow.
func TestTidemarkIsNoWorseThanTheOldPools(t *testing.T) {
	report, err := exec.CommandContext(t.Context(), "go", "run", "./cmd/compare", "-seeds", "200").CombinedOutput()
	if !regexp.MustCompile(`(?m)^` + strconv.Itoa(200+len(compare.Fixed())) + ` workloads in`).Match(report) {
		t.Fatalf("the comparison did not finish: %v\n%s", err, report)
	}
	t.Logf("%s", report)
	for _, entry := range unexplained(string(report)) {
		t.Error(entry)
	}
}

func TestChanceExplainsOnlyAFewSeeds(t *testing.T) {
	const two = "WORSE 754\n  - slower\n\nWORSE 1132\n  - slower\n\n" // These and 1379 are sqlpool's.
	for report, want := range map[string]int{
		two:                             0,
		two + "WORSE 1379\n":            3,
		two + "broken, in 1: 754":       1,
		"WORSE 867\n":                   1,
		"WORSE sql/dials/one-refused\n": 1,
	} {
		if got := unexplained(report); len(got) != want {
			t.Errorf("%q: got %q, want %d entries", report, got, want)
		}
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
