package compare

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	periods     = 12
	errorsShown = 3
)

// Details shows the first pair of runs: their figures, their commonest errors, and each class over time.
func (t *Trial) Details() string {
	if t.First.Old == nil {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	runs, names := []*Result{t.First.New, t.First.Old}, []string{"new", "old"}
	for i, r := range runs {
		fmt.Fprintf(table, "%s pool\t%d dials\t%d backends at once\n", names[i], r.Dials, r.Backends)
	}
	for c, class := range t.Workload.Classes {
		fmt.Fprintf(table, "\n%s\trequests\tfailed\thalf done\tmedian\t90th\t99th\n", class.Name)
		for i, r := range runs {
			calls := r.Calls[c]
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%v\t%v\t%v\n", names[i], len(calls), count(calls, failed), count(calls, failedHalfDone),
				short(latency(calls, 0.5)), short(latency(calls, 0.9)), short(latency(calls, 0.99)))
		}
		for i, r := range runs {
			fmt.Fprint(table, commonErrors(names[i], r.Calls[c]))
		}
		fmt.Fprintln(table, "begun from\tnew: served, failed, 90th\told")
		step := t.Workload.Duration/periods + 1
		for from := time.Duration(0); from < t.Workload.Duration; from += step {
			fmt.Fprint(table, short(from))
			for _, r := range runs {
				calls := between(r.Calls[c], from, from+step)
				fmt.Fprintf(table, "\t%d, %d, %v", count(calls, Served.of), count(calls, failed), short(latency(calls, 0.9)))
			}
			fmt.Fprintln(table)
		}
	}
	_ = table.Flush() // A strings.Builder never fails.
	return text.String()
}

// figures matches the counts and times in an error's text, but not an SQLSTATE.
var figures = regexp.MustCompile(`\b\d{1,4}(\.\d+)?(\pL?s)?\b`)

func commonErrors(pool string, calls []Call) (lines string) {
	counts := map[string]int{}
	for _, call := range calls {
		if call.Err != nil {
			counts[figures.ReplaceAllString(strings.Join(strings.Fields(call.Err.Error()), " "), "N")]++
		}
	}
	texts := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, text := range texts[:min(len(texts), errorsShown)] {
		lines += fmt.Sprintf("%s, %d times: %s\n", pool, counts[text], text)
	}
	return lines
}
