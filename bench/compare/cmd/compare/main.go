// Command compare runs workloads on Tidemark and on the pools that it replaces,
// and fails if Tidemark is clearly worse in any.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

var (
	seeds    = flag.Uint64("seeds", 300, "how many random workloads to run")
	from     = flag.Uint64("from", 1, "the first seed")
	fixed    = flag.Bool("fixed", true, "run the fixed workloads too")
	ranked   = flag.Bool("priorities", false, "give the classes of the random workloads priorities")
	only     = flag.String("run", "", "run only this seed, or the fixed workloads whose names begin so, and show details")
	list     = flag.Bool("list", false, "describe the workloads, and run none")
	self     = flag.Bool("self", false, "judge the old pools against themselves, to see how often chance alone fails a workload")
	workers  = flag.Int("workers", runtime.NumCPU(), "how many processes to use")
	isWorker = flag.Bool("worker", false, "serve the process that started this one")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *isWorker {
		serve()
	}
	names := chosen()
	if len(names) == 0 {
		log.Fatal("no workload is chosen: -list names them")
	}
	if *list {
		for _, name := range names {
			fmt.Printf("%s\n%s\n", name, describe(name))
		}
		return
	}
	began := time.Now()
	var total summary
	for r := range runAll(names, max(*workers, 1)) {
		total.add(r)
	}
	total.print(time.Since(began))
	if total.worse > 0 {
		os.Exit(1)
	}
}

func chosen() (names []string) {
	if _, err := compare.Find(*only); err == nil {
		return []string{*only}
	}
	for _, w := range compare.Fixed() {
		if *only != "" && strings.HasPrefix(w.Name, *only) || *only == "" && *fixed {
			names = append(names, w.Name)
		}
	}
	for i := uint64(0); i < *seeds && *only == ""; i++ {
		name := strconv.FormatUint(*from+i, 10)
		if *ranked {
			name = compare.PriorityPrefix + name
		}
		names = append(names, name)
	}
	return names
}

func describe(name string) string {
	w, err := compare.Find(name)
	if err != nil {
		log.Fatal(err)
	}
	return "    " + strings.ReplaceAll(w.String(), "\n", "\n    ")
}

type summary struct {
	worse, equal, better int
	worseOnce            []string
	failedBy             map[string][]string // It has the workloads' names for each kind of finding.
}

func (s *summary) add(r report) {
	var verdict string
	switch {
	case len(r.Worse) > 0:
		verdict, s.worse = "WORSE", s.worse+1
	case len(r.Better) > 0:
		verdict, s.better = "better", s.better+1
	default:
		verdict, s.equal = "equal", s.equal+1
	}
	if len(r.Once) > 0 {
		s.worseOnce = append(s.worseOnce, r.Name)
	}
	if len(r.Worse)+len(r.Once) == 0 && *only == "" {
		return
	}
	fmt.Printf("%s %s\n%s\n", verdict, r.Name, describe(r.Name))
	if s.failedBy == nil {
		s.failedBy = map[string][]string{}
	}
	for _, f := range r.Worse {
		fmt.Printf("  - %s\n", f.Text)
		if !slices.Contains(s.failedBy[f.Kind], r.Name) {
			s.failedBy[f.Kind] = append(s.failedBy[f.Kind], r.Name)
		}
	}
	for _, f := range r.Once {
		fmt.Printf("  ? in one run only: %s\n", f.Text)
	}
	for _, f := range r.Better {
		fmt.Printf("  + %s\n", f.Text)
	}
	switch {
	case *only != "":
		fmt.Printf("\n%s\n", r.Details)
	case *self:
		fmt.Printf("    make compare ARGS='-self -run %s'\n\n", r.Name)
	default:
		fmt.Printf("    make compare ARGS='-run %s'\n\n", r.Name)
	}
}

func (s *summary) print(took time.Duration) {
	for _, kind := range slices.Sorted(maps.Keys(s.failedBy)) {
		fmt.Printf("%s, in %d: %s\n", kind, len(s.failedBy[kind]), strings.Join(s.failedBy[kind], " "))
	}
	if len(s.worseOnce) > 0 {
		fmt.Printf("worse in one run only, and counted as equal: %s\n", strings.Join(s.worseOnce, " "))
	}
	fmt.Printf("%d workloads in %v: %d worse, %d equal, %d clearly better\n",
		s.worse+s.equal+s.better, took.Round(time.Second), s.worse, s.equal, s.better)
}
