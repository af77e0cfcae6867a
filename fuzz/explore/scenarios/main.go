//go:build explore

// Command scenarios holds the scenarios of the schedule explorer. It builds only
// through the overlay: run ./explore.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/overlay"
	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
)

// A scenario is explored up to a number of preemptions, and then sampled at random beyond it.
type scenario struct {
	name        string
	run         func()
	quick, full int // preemptions, or tooBig
}

// tooBig marks a scenario that is only sampled.
const tooBig = -1

var (
	only    = flag.String("run", "", "run only the scenarios that match this regular expression")
	quick   = flag.Bool("quick", false, "use the lower bounds, and a twentieth of the random runs")
	extra   = flag.Int("extra", 0, "allow this many more preemptions")
	samples = flag.Int("samples", 10_000, "random runs of each scenario; twenty times as many of one too big to explore")
	seed    = flag.Uint64("seed", 1, "seed of the random runs")
	replay  = flag.String("replay", "", "run only this schedule, and print its steps")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime.GOMAXPROCS(1) // one thread runs at a time anyway
	debug.SetGCPercent(1000)
	// The first use in a process takes a step more, so the run that made it could not be repeated.
	sched.Explore(func() { _ = pool.WithPriority(context.Background(), pool.Normal) }, 0)

	pattern, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal("-run: ", err)
	}
	chosen := slices.DeleteFunc(
		slices.Concat(ringScenarios, breakerScenarios, poolScenarios, queueScenarios, recoveryScenarios,
			frozenScenarios, groupScenarios, batchScenarios, mixedScenarios),
		func(s scenario) bool { return !pattern.MatchString(s.name) })
	switch {
	case len(chosen) == 0:
		log.Fatalf("-run %q matches no scenario", *only)
	case *replay == "":
		search(chosen)
	case len(chosen) > 1:
		log.Fatalf("-replay needs one scenario, but -run %q matches %d", *only, len(chosen))
	default:
		schedule, err := sched.ParseSchedule(*replay)
		if err != nil {
			log.Fatal(err)
		}
		if !show(chosen[0], schedule) {
			os.Exit(overlay.ViolationStatus)
		}
	}
}

func search(scenarios []scenario) {
	const row = "%-36s %11v %10v %8v %7v\n"
	fmt.Printf(row, "scenario", "preemptions", "schedules", "random", "time")
	var allSchedules, allRuns, failed int
	for _, s := range scenarios {
		start := time.Now()
		bound, runs := s.effort()
		schedules, v := sched.Explore(s.run, bound)
		if v == nil {
			v = sched.Sample(s.run, runs, *seed)
		}
		if v != nil {
			if show(s, v.Schedule) {
				log.Fatalf("%s: %s\nSchedule %v did not fail again: the scenario is not deterministic.", s.name, v.Fault, v.Schedule)
			}
			failed++
			continue
		}
		shown := fmt.Sprint(bound)
		if bound == tooBig {
			shown = "-"
		}
		fmt.Printf(row, s.name, shown, schedules, runs, time.Since(start).Round(100*time.Millisecond))
		allSchedules += schedules
		allRuns += runs
	}
	if failed > 0 {
		os.Exit(overlay.ViolationStatus)
	}
	fmt.Printf("No violation in %d distinct schedules and %d random runs.\n", allSchedules, allRuns)
}

func (s scenario) effort() (preemptions, runs int) {
	preemptions, runs = s.full, *samples
	if s.full == tooBig {
		runs *= 20
	}
	if *quick {
		preemptions, runs = s.quick, runs/20
	}
	if preemptions != tooBig {
		preemptions += *extra
	}
	return preemptions, runs
}

// show replays a schedule, and reports whether it passed.
func show(s scenario, schedule sched.Schedule) bool {
	steps, fault := sched.Replay(s.run, schedule)
	fmt.Printf("Steps:%s\n", steps)
	if fault != "" {
		fmt.Printf("FAIL %s: %s\nReplay: go run ./explore -run '^%s$' -replay %v\n", s.name, fault, s.name, schedule)
	}
	return fault == ""
}
