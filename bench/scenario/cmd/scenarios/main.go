// Scenarios puts Tidemark and its rivals through faults and overload on a
// throwaway PostgreSQL, and prints the figures beside their targets.
//
//	go run ./bench/scenario/cmd/scenarios [flags] [scenario...]
//
// The exit status is 1 if a target was missed, and 2 on an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-pool/tidemark/bench/scenario"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

var errMissed = errors.New("a target was missed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	switch {
	case err == nil || errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errMissed):
		os.Exit(1)
	default:
		fmt.Fprintln(os.Stderr, "scenarios:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) (err error) {
	o, err := parseOptions(args, progress)
	if err != nil {
		return err
	}
	if !o.verbose {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	rows := o.rows()
	fmt.Fprintln(progress, "Starting a throwaway PostgreSQL")
	lab, err := scenario.NewLab()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(lab.Close(), err) }()

	for i := range rows {
		r := &rows[i]
		fmt.Fprintf(progress, "[%d/%d] %s (%s):", i+1, len(rows), r.scenario.Name, r.variant)
		err := r.measure(ctx, lab, o, progress)
		fmt.Fprintln(progress)
		if err != nil {
			return err
		}
	}
	if printTable(out, rows) > 0 {
		return errMissed
	}
	return nil
}

type options struct {
	scenarios             []scenario.Scenario
	variants              []scenario.Variant
	repeats               int
	tidemarkOnly, verbose bool
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	all := scenario.All()
	var names []string
	for _, s := range all {
		names = append(names, s.Name)
	}
	flags := flag.NewFlagSet("scenarios", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Usage = func() {
		fmt.Fprintln(usage, "Usage: scenarios [flags] [scenario...]")
		flags.PrintDefaults()
		fmt.Fprintln(usage, "Scenarios, by default all:")
		for _, s := range all {
			fmt.Fprintf(usage, "  %-12s %s\n", s.Name, s.Describe(scenario.Base))
		}
	}
	variant := flags.String("variant", "base", "sizes and timings: base, small, large, or all three")
	flags.IntVar(&o.repeats, "repeat", 1, "run each this many `times`, and report the medians")
	flags.BoolVar(&o.tidemarkOnly, "tidemark-only", false, "leave out pgxpool and database/sql")
	flags.BoolVar(&o.verbose, "v", false, "show Tidemark's log")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	o.variants = []scenario.Variant{scenario.Base, scenario.Small, scenario.Large}
	if v := scenario.Variant(strings.ToLower(*variant)); slices.Contains(o.variants, v) {
		o.variants = []scenario.Variant{v}
	} else if v != "all" {
		return o, fmt.Errorf("-variant is %q, and must be base, small, large or all", *variant)
	}
	if o.repeats < 1 {
		return o, fmt.Errorf("-repeat is %d, and must be at least 1", o.repeats)
	}
	for _, name := range flags.Args() {
		i := slices.Index(names, strings.ToLower(name))
		if i < 0 {
			return o, fmt.Errorf("no scenario is called %q; flags come first, then any of %s", name, strings.Join(names, ", "))
		}
		o.scenarios = append(o.scenarios, all[i])
	}
	if o.scenarios == nil {
		o.scenarios = all
	}
	return o, nil
}

// A row compares one of Tidemark's front ends with the pool that it replaces.
type row struct {
	scenario    scenario.Scenario
	variant     scenario.Variant
	ours, rival subject.Kind
	figures     map[subject.Kind]scenario.Figures
}

func (o options) rows() (rows []row) {
	var underSQL []row
	for _, s := range o.scenarios {
		for _, v := range o.variants {
			rows = append(rows, row{scenario: s, variant: v, ours: subject.DropIn, rival: subject.Pgxpool})
			if s.UnderSQL {
				underSQL = append(underSQL, row{scenario: s, variant: v, ours: subject.SQLPool, rival: subject.DatabaseSQL})
			}
		}
	}
	return append(rows, underSQL...)
}

// measure has the pools take turns, so that a busy spell of the machine falls on both.
func (r *row) measure(ctx context.Context, lab *scenario.Lab, o options, progress io.Writer) error {
	kinds := []subject.Kind{r.ours}
	if !o.tidemarkOnly {
		kinds = append(kinds, r.rival)
	}
	runs := map[subject.Kind][]scenario.Figures{}
	for range o.repeats {
		for _, kind := range kinds {
			fmt.Fprintf(progress, " %s", kind)
			began := time.Now()
			figures, err := lab.Run(ctx, r.scenario, r.variant, kind)
			if err != nil {
				return err
			}
			fmt.Fprintf(progress, " %.1fs", time.Since(began).Seconds())
			runs[kind] = append(runs[kind], figures)
		}
	}
	r.figures = map[subject.Kind]scenario.Figures{}
	for _, kind := range kinds {
		r.figures[kind] = scenario.Median(runs[kind])
	}
	return nil
}
