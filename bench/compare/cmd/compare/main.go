// Command compare runs workloads on Tidemark and on the pools that it replaces,
// and fails if Tidemark does harm that is not known, or known harm has changed.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

var (
	seeds    = flag.Uint64("seeds", 300, "how many random workloads to run; every third has requests of several calls")
	from     = flag.Uint64("from", 1, "the first seed")
	fixed    = flag.Bool("fixed", true, "run the fixed workloads too")
	ranked   = flag.Bool("priorities", false, "give the classes of the random workloads priorities")
	only     = flag.String("run", "", "run only these, with commas between: seeds, and fixed workloads by the start of their names")
	details  = flag.Bool("v", false, "show each workload, with its errors and a timeline")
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
	if len(total.surprising) > 0 {
		os.Exit(1)
	}
}

func chosen() (names []string) {
	if *only != "" {
		for name := range strings.SplitSeq(*only, ",") {
			names = append(names, named(name)...)
		}
		return names
	}
	if *fixed {
		names = named("")
	}
	for seed := *from; seed < *from+*seeds; seed++ {
		name := strconv.FormatUint(seed, 10)
		if *ranked {
			name = compare.PriorityPrefix + name
		} else if seed%3 == 0 {
			name = compare.RequestsPrefix + name
		}
		names = append(names, name)
	}
	return names
}

// named returns the workload of that name, or else the fixed ones whose names begin so.
func named(prefix string) (names []string) {
	if _, err := compare.Find(prefix); err == nil {
		return []string{prefix}
	}
	for _, w := range compare.Fixed() {
		if strings.HasPrefix(w.Name, prefix) {
			names = append(names, w.Name)
		}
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
