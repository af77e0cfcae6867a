package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/bench/compare"
)

// A summary prints each report that is of interest, and then the totals.
type summary struct {
	harmed, traded, surprising []string
	equal, better              int
	oldFailures, newFailures   int
}

func (s *summary) add(r report) {
	s.oldFailures += r.OldFailures
	s.newFailures += r.NewFailures
	var verdict string
	switch {
	case len(r.Worse) > 0:
		verdict, s.harmed = "HARMED", append(s.harmed, r.Name)
	case len(r.Traded) > 0:
		verdict, s.traded = "traded", append(s.traded, r.Name)
	case len(r.Better) > 0:
		verdict, s.better = "better", s.better+1
	default:
		verdict, s.equal = "equal", s.equal+1
	}
	surprises := compare.Surprises(r.Name, r.Verdict)
	if len(surprises) > 0 {
		s.surprising = append(s.surprising, r.Name)
	}
	if len(r.Worse)+len(r.Traded)+len(surprises) > 0 || *details {
		printReport(r, verdict, surprises)
	}
}

func printReport(r report, verdict string, surprises []string) {
	fmt.Printf("%s %s\n%s\n", verdict, r.Name, describe(r.Name))
	printFindings("-", r.Worse)
	printFindings("~", r.Traded)
	printFindings("+", r.Better)
	if cause := compare.KnownCause(r.Name); cause != "" {
		fmt.Printf("  known: %s\n", cause)
		for _, text := range surprises {
			fmt.Printf("  ! %s\n", text)
		}
	}
	switch {
	case *details:
		fmt.Printf("\n%s\n", r.Details)
	case *self:
		fmt.Printf("    make compare ARGS='-self -v -run %s'\n\n", r.Name)
	default:
		fmt.Printf("    make compare ARGS='-v -run %s'\n\n", r.Name)
	}
}

func printFindings(sign string, findings []compare.Finding) {
	for _, f := range findings {
		fmt.Printf("  %s %s\n", sign, f.Text)
	}
}

func (s *summary) print(took time.Duration) {
	printNames("traded", s.traded)
	printNames("harmed", s.harmed)
	printNames("UNEXPECTED", s.surprising)
	fmt.Printf("%d workloads in %v: %d harmed, %d traded, %d equal, %d better\n",
		len(s.harmed)+len(s.traded)+s.equal+s.better, took.Round(time.Second), len(s.harmed), len(s.traded), s.equal, s.better)
	fmt.Printf("%d requests failed, against %d on the old pools (%+.1f%%)\n",
		s.newFailures, s.oldFailures, 100*float64(s.newFailures-s.oldFailures)/float64(max(s.oldFailures, 1)))
}

func printNames(label string, names []string) {
	if len(names) > 0 {
		fmt.Printf("%s: %s\n", label, strings.Join(names, ","))
	}
}
