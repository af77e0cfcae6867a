// Command mutants plants one fault at a time, through an overlay, and fails unless each is caught: one in the
// concurrent code by the schedule explorer, and one in a cluster's freshness check by the tests of package
// freshness. A fault whose place in the code has changed fails the run too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-pool/tidemark/fuzz/explore/overlay"
)

// A mutant is a fault, and the scenario that must catch it. One whose name starts with Test is of package freshness.
type mutant struct {
	name, scenario string
	edits          []overlay.Edit
}

func allMutants() []mutant {
	return slices.Concat(ringMutants, batchMutants, mutants, freshnessMutants)
}

func main() {
	only := flag.String("run", "", "plant only the faults whose names match this regular expression")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only string) error {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(allMutants(), func(m mutant) bool { return !pattern.MatchString(m.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("-run %q matches no mutant", only)
	}

	fmt.Println("Checking that the scenarios pass without a fault.")
	var output strings.Builder
	if err := runScenarios(ctx, &output, nil, chosen...); err != nil {
		return fmt.Errorf("%w\n%s", err, &output)
	}
	missed := 0
	for _, m := range chosen {
		verdict, caught := m.try(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !caught {
			missed++
		}
		fmt.Printf("%-52s %s\n", m.name, verdict)
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d were not caught", missed, len(chosen))
	}
	fmt.Printf("All %d were caught.\n", len(chosen))
	return nil
}

var failLine = regexp.MustCompile(`(?m)^FAIL ([^:]+: [^:\n]+)`)

// try counts only a violation as a catch: not a build that fails, nor a crash.
func (m mutant) try(ctx context.Context) (verdict string, caught bool) {
	var output strings.Builder
	switch err := runScenarios(ctx, &output, m.edits, m); {
	case errors.Is(err, overlay.ErrViolation):
		return "caught by " + failLine.FindStringSubmatch(output.String())[1], true
	case err == nil:
		return "SURVIVED " + m.scenario, false
	default:
		return fmt.Sprintf("DOES NOT APPLY: %v\n%s", err, &output), false
	}
}

func runScenarios(ctx context.Context, output io.Writer, edits []overlay.Edit, scenariosOf ...mutant) (err error) {
	var explored, tests []string
	for _, m := range scenariosOf {
		if strings.HasPrefix(m.scenario, "Test") {
			tests = append(tests, m.scenario)
		} else {
			explored = append(explored, m.scenario)
		}
	}
	if explored != nil {
		err = overlay.Run(ctx, output, edits, "-quick", "-run", anyOf(explored))
	}
	if tests != nil && err == nil {
		err = runOnServers(ctx, output, edits, anyOf(tests))
	}
	return err
}

func anyOf(names []string) string { return "^(" + strings.Join(names, "|") + ")$" }
