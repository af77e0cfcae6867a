package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidemark-pool/tidemark/bench/scenario"
)

// A generator this many milliseconds late has changed the load.
const noisyLag = 10

// printTable returns how many targets were missed.
func printTable(out io.Writer, rows []row) (missed int) {
	printLine := func(label, rival, ours, target string, verdict scenario.Verdict) {
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("  %-40s %12s %11s   %-23s %s", label, rival, ours, target, verdict), " "))
	}
	verdicts := map[scenario.Verdict]int{}
	for i, r := range rows {
		if i == 0 || r.ours != rows[i-1].ours {
			fmt.Fprintln(out)
			printLine("", string(r.rival), string(r.ours), "target", "")
		}
		fmt.Fprintf(out, "%s (%s): %s\n", r.scenario.Name, r.variant, r.scenario.Describe(r.variant))
		ours, rival := r.figures[r.ours], r.figures[r.rival]
		for _, line := range r.scenario.Lines(r.variant) {
			target, verdict := line.Judge(ours, rival)
			verdicts[verdict]++
			printLine(line.Label, cell(rival, line.Measure), cell(ours, line.Measure), target, verdict)
		}
		if max(ours[scenario.Lag], rival[scenario.Lag]) > noisyLag {
			printLine("(busy machine: "+scenario.Lag.Label+")", cell(rival, scenario.Lag), cell(ours, scenario.Lag), "", "")
		}
	}
	fmt.Fprintf(out, "\n%d targets met, %d missed\n", verdicts[scenario.Met], verdicts[scenario.Missed])
	return verdicts[scenario.Missed]
}

func cell(figures scenario.Figures, m scenario.Measure) string {
	if value, measured := figures[m]; measured {
		return m.Format(value)
	}
	return "-"
}
