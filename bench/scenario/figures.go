package scenario

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// A Measure is something that scenarios count or time.
type Measure struct {
	Label  string
	format string
}

const (
	count  = "%.0f"
	millis = "%.1f ms"
)

// The measures. Times are in milliseconds.
var (
	Failed         = Measure{"requests failed", count}
	FailedLater    = Measure{"later requests failed", count}
	FailedHealthy  = Measure{"healthy requests failed", count}
	FailedBelow    = Measure{"failed at 0.8 of capacity", count}
	TimedOut       = Measure{"slow queries timed out", count}
	LastFailure    = Measure{"last failure after", millis}
	FirstSuccess   = Measure{"serving again after", millis}
	Outage         = Measure{"server down for", millis}
	Dials          = Measure{"dials", count}
	DialRate       = Measure{"dials a second", "%.1f"}
	Destroyed      = Measure{"connections destroyed", count}
	OpenAfter      = Measure{"connections afterwards", count}
	Goodput        = Measure{"goodput, of capacity", "%.1f%%"}
	HalfDone       = Measure{"failed half done, of capacity", "%.1f%%"}
	OverUnloaded50 = Measure{"median latency, of the unloaded median", "%.2fx"}
	OverUnloaded90 = Measure{"p90 latency, of the unloaded median", "%.2fx"}
	Worst          = Measure{"worst latency", millis}
	P99            = Measure{"p99 latency", millis}
	SlowAcquires   = Measure{"acquires over 10 ms", count}
	FoundEmpty     = Measure{"acquires that found nothing idle", count}
	OverBare       = Measure{"latency, of a bare connection's", "%.2fx"}
	RoundTrips     = Measure{"round trips a query, heartbeats included", "%.1f"}
	ToldFullAfter  = Measure{"53300 reaches a stuck caller after", millis}
	StillAsleep    = Measure{"waiters not woken", count}
	ReturnedAfter  = Measure{"closing returns after", millis}
	Unreported     = Measure{"leaks not reported", count}
	// Lag is how late the load generator ran at worst. Every open-loop run records it.
	Lag = Measure{"generator lag", millis}
)

func (m Measure) String() string { return m.Label }

// never is the time of something that did not happen while the scenario ran.
var never = math.Inf(1)

// Format writes a value with its unit.
func (m Measure) Format(value float64) string {
	if value == never {
		return "never"
	}
	return fmt.Sprintf(m.format, value)
}

// Figures are the outcome of one run.
type Figures map[Measure]float64

// Median returns the median of each measure. Of an even number of runs it is
// the mean of the middle two.
func Median(runs []Figures) Figures {
	median := Figures{}
	for m := range runs[0] {
		values := make([]float64, len(runs))
		for i, run := range runs {
			values[i] = run[m]
		}
		slices.Sort(values)
		median[m] = (values[(len(runs)-1)/2] + values[len(runs)/2]) / 2
	}
	return median
}

func inMillis(d time.Duration) float64 { return float64(d) / float64(ms) }

func size(results load.Results) float64 { return float64(len(results)) }

// firstSuccess returns how long after a time the first request was served.
func firstSuccess(results load.Results, after time.Duration) float64 {
	served := results.Served().EndedIn(after, math.MaxInt64)
	if len(served) == 0 {
		return never
	}
	return inMillis(served.Min(load.Result.End) - after)
}

func slowAcquires(results load.Results) float64 {
	return size(results.Where(func(r load.Result) bool { return r.Wait() > 10*ms }))
}
