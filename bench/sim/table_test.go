package sim

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
)

var (
	seeds     = flag.Uint64("seeds", 0, "print the table, summed over so many seeds")
	firstSeed = flag.Uint64("first", 2000, "the first of those seeds")
)

type family struct {
	name  string
	build func(shape) scenario
}

var sizingFamilies = []family{
	{"step", shape.step},
	{"ramp", shape.ramp},
	{"spike", shape.spike},
	{"waves", shape.waves},
	{"office_day", shape.officeDay},
	{"shop_day", shape.shopDay},
	{"steady", shape.steady},
	{"fast_square", shape.fastSquare},
	{"slow_square", shape.slowSquare},
	{"bursts", shape.bursts},
}

// A tally sums one pool's outcomes.
type tally struct {
	requests, waits, peak, dials, closes int
	connectionSeconds, atPeak            float64
}

func (sum *tally) add(o outcome) outcome {
	sum.requests += len(o.results)
	sum.waits += o.waits()
	sum.peak += o.peak()
	grew := o.openAt(o.lasts) - o.openAt(o.settled)
	sum.dials += (o.churn() + grew) / 2
	sum.closes += (o.churn() - grew) / 2
	sum.connectionSeconds += o.connectionSeconds()
	sum.atPeak += float64(o.peak()) * (o.lasts - leadIn).Seconds()
	return o
}

// printTable runs the rows, each as a subtest so that -run can pick some, and then prints them.
func printTable(t *testing.T, heading string, families []family, rows func(*testing.T, family) []string) {
	t.Helper()
	needSeeds(t)
	lines := []string{heading}
	for _, f := range families {
		t.Run(f.name, func(t *testing.T) { lines = append(lines, rows(t, f)...) })
	}
	printLines(t, lines)
}

func needSeeds(t *testing.T) {
	t.Helper()
	if *seeds == 0 {
		t.Skip("a report, not a check: give -seeds")
	}
}

func printLines(t *testing.T, lines []string) {
	t.Helper()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, line := range lines {
		_, _ = fmt.Fprintln(table, line+"\t") // Flush reports it
	}
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
}

// The fixed pool has the size that on-demand growth reached: the least with which nobody waits.
func TestTableOfSizing(t *testing.T) {
	const heading = "trace\tpool\trequests\twaited\tmean peak size\tconnection-seconds\tof fixed\tof fixed at own peak\tdials once settled\tcloses"
	printTable(t, heading, sizingFamilies, func(t *testing.T, f family) (rows []string) {
		t.Helper()
		var fixed, demand, controller tally
		for i := range *seeds {
			s := f.build(drawShape(*firstSeed + i))
			fixed.add(s.run(t, fixedAt(demand.add(s.run(t, onDemand)).peak())))
			controller.add(s.run(t, ours))
		}
		row := func(name string, sum tally) string {
			return fmt.Sprintf("%s\t%s\t%d\t%d\t%.0f\t%.0f\t%.0f%%\t%.0f%%\t%d\t%d", f.name, name, sum.requests, sum.waits,
				float64(sum.peak)/float64(*seeds), sum.connectionSeconds,
				100*sum.connectionSeconds/fixed.connectionSeconds, 100*sum.connectionSeconds/sum.atPeak, sum.dials, sum.closes)
		}
		return []string{row("fixed", fixed), row("pgxpool", demand), row("controller", controller)}
	})
}
