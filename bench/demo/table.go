package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// A column is one figure of a pool in a phase. Requests belong to the phase in which they were planned.
type column struct {
	Title string
	value func(load.Results, []sample) string
}

var columns = []column{
	{"served", func(r load.Results, _ []sample) string { return strconv.Itoa(len(r.Served())) }},
	{"failed", func(r load.Results, _ []sample) string { return strconv.Itoa(len(r.Failed())) }},
	{"p50 ms", servedLatency(0.5)},
	{"p99 ms", servedLatency(0.99)},
	{"opened", func(_ load.Results, s []sample) string { return strconv.Itoa(s[len(s)-1].Opened - s[0].Opened) }},
	{"active", peakOf(func(s sample) int { return s.Active })},
	{"open", peakOf(func(s sample) int { return s.Open })},
	{"waiting", peakOf(func(s sample) int { return s.waiting })},
}

const columnNotes = "Latency is of the served requests, from their planned start. Opened counts new connections.\n" +
	"Active, open and waiting are the peaks."

func servedLatency(q float64) func(load.Results, []sample) string {
	return func(r load.Results, _ []sample) string {
		if r = r.Served(); len(r) == 0 {
			return "-"
		}
		return fmt.Sprintf("%.0f", inMillis(r.Quantile(q, load.Result.Latency)))
	}
}

func peakOf(figure func(sample) int) func(load.Results, []sample) string {
	return func(_ load.Results, samples []sample) string {
		peak := 0
		for _, s := range samples {
			peak = max(peak, figure(s))
		}
		return strconv.Itoa(peak)
	}
}

// A tableRow is a phase: for each column, pgxpool's figure and Tidemark's.
type tableRow struct {
	Phase, Load string
	Cells       [][2]string
}

func (c comparison) table() (rows []tableRow) {
	add := func(name, explanation string, during span) {
		row := tableRow{name, explanation, make([][2]string, len(columns))}
		for side, run := range c.runs {
			results, samples := run.results.PlannedIn(during.from, during.to), run.samplesIn(during)
			for i, col := range columns {
				row.Cells[i][side] = col.value(results, samples)
			}
		}
		rows = append(rows, row)
	}
	for p, during := range c.script.schedule {
		add(p.name, p.explain(), during)
	}
	add("all", "", span{0, c.script.length()})
	return rows
}

// watermarks is what Tidemark itself kept, which misses no burst between samples.
func (c comparison) watermarks() string {
	peak := c.runs[1].peak
	return fmt.Sprintf("Tidemark's PeakWatermark: active %d, idle %d, waiting %d, limit %d, utilisation %.0f%%.",
		peak.ActiveConnections, peak.IdleConnections, peak.WaitingRequests, peak.MaxConnections, peak.UtilizationPercent)
}

func (c comparison) printTable(out io.Writer) {
	rows := c.table()
	lines := make([]string, 1+len(rows))
	lines[0] = fmt.Sprintf("%-8s", "")
	for i, row := range rows {
		lines[1+i] = fmt.Sprintf("%-8s", row.Phase)
	}
	for j, col := range columns {
		left, right := 0, 0
		for _, row := range rows {
			left, right = max(left, len(row.Cells[j][0])), max(right, len(row.Cells[j][1]))
		}
		left = max(left, len(col.Title)-right-3)
		lines[0] += fmt.Sprintf("  %*s", left+3+right, col.Title)
		for i, row := range rows {
			lines[1+i] += fmt.Sprintf("  %*s | %*s", left, row.Cells[j][0], right, row.Cells[j][1])
		}
	}
	fmt.Fprintf(out, "\nEach pair is %s | %s\n%s\n\n%s\n%s\n",
		c.runs[0].kind, c.runs[1].kind, strings.Join(lines, "\n"), columnNotes, c.watermarks())
}
