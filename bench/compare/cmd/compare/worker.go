package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

// Workloads run in processes of one thread each. In virtual time nearly every step
// wakes one goroutine, and a second thread would only be woken to find no work. A
// pool that panics or spins also costs just its own workload.

// stuckAfter is the real time after which a workload is given up.
const stuckAfter = 5 * time.Minute

// A report is what a worker answers to a workload's name.
type report struct {
	Name string
	compare.Verdict
	// These count the failures in the first run of each pool.
	OldFailures, NewFailures int
	Details                  string
}

// serve answers each line of its input with a report, and then exits.
func serve() {
	// testing/synctest needs a *testing.T, which only the testing package can make.
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "compare", F: answer}}, nil, nil)
}

func answer(t *testing.T) {
	for names := bufio.NewScanner(os.Stdin); names.Scan(); {
		w, err := compare.Find(names.Text())
		if err != nil {
			t.Fatal(err)
		}
		judged := compare.New
		if *self {
			judged, w.Targets = compare.Old, nil
		}
		trial := compare.Try(t, &w, compare.Old, judged)
		r := report{Name: w.Name, Verdict: trial.Verdict}
		if first := trial.First; first.Old != nil {
			r.OldFailures, r.NewFailures = first.Old.Failures(), first.New.Failures()
		}
		if *details {
			r.Details = trial.Details()
		}
		if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
			t.Fatal(err)
		}
	}
}

// runAll yields the workloads' reports in the order of their names.
func runAll(names []string, workers int) iter.Seq[report] {
	jobs, reports := make(chan int, len(names)), make([]chan report, len(names))
	for i := range names {
		reports[i] = make(chan report, 1)
		jobs <- i
	}
	close(jobs)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			var w worker
			defer w.stop()
			for i := range jobs {
				reports[i] <- w.run(names[i])
			}
		})
	}
	return func(yield func(report) bool) {
		defer running.Wait()
		for _, r := range reports {
			if !yield(<-r) {
				return
			}
		}
	}
}

// A worker is a process, which is started when it is needed.
type worker struct {
	cmd     *exec.Cmd
	names   io.Writer
	reports *json.Decoder
}

func (w *worker) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	w.cmd = exec.Command(program, append([]string{"-worker"}, os.Args[1:]...)...)
	// The heap is small, so collecting it less often costs little memory.
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), "GOMAXPROCS=1", "GOGC=800"), os.Stderr
	if w.names, err = w.cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := w.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	w.reports = json.NewDecoder(output)
	return w.cmd.Start()
}

func (w *worker) run(name string) (r report) {
	if w.cmd == nil {
		if err := w.start(); err != nil {
			log.Fatal(err)
		}
	}
	process := w.cmd.Process
	watchdog := time.AfterFunc(stuckAfter, func() { _ = process.Kill() })
	defer watchdog.Stop()
	fmt.Fprintln(w.names, name) // If this fails, so does the read.
	if err := w.reports.Decode(&r); err != nil {
		w.stop()
		text := fmt.Sprintf("its process crashed, or was still running after %v: %v", stuckAfter, err)
		return report{Name: name, Verdict: compare.Verdict{Worse: []compare.Finding{{Kind: compare.KindBroken, Text: text}}}}
	}
	return r
}

func (w *worker) stop() {
	if w.cmd != nil {
		_ = w.cmd.Process.Kill() // It may have ended already.
		_ = w.cmd.Wait()         // Its status says nothing new.
		w.cmd = nil
	}
}
