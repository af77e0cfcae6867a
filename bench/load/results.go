package load

import (
	"math"
	"slices"
	"time"
)

// A Result is what became of one request. Its times count from the generator's origin.
type Result struct {
	Planned, Started time.Duration
	// Acquired is when it got a connection, or gave up on one.
	Acquired, Ended time.Duration
	HadConn         bool
	Err             error
}

// Latency is what the caller felt: the time from the planned start to the end.
func (r Result) Latency() time.Duration { return r.Ended - r.Planned }

// Wait is the time spent asking for a connection.
func (r Result) Wait() time.Duration { return r.Acquired - r.Started }

// Lag is how late the generator was. Much of it means a machine too busy to measure on.
func (r Result) Lag() time.Duration { return r.Started - r.Planned }

// End returns Ended, for [Results.Min] and [Results.Max].
func (r Result) End() time.Duration { return r.Ended }

// Results are those of a run, or some of them.
type Results []Result

// Where returns the results that match.
func (rs Results) Where(match func(Result) bool) Results {
	var matching Results
	for _, r := range rs {
		if match(r) {
			matching = append(matching, r)
		}
	}
	return matching
}

// Failed returns the results with an error.
func (rs Results) Failed() Results { return rs.Where(func(r Result) bool { return r.Err != nil }) }

// Served returns the results without an error.
func (rs Results) Served() Results { return rs.Where(func(r Result) bool { return r.Err == nil }) }

// PlannedIn returns the results planned at or after from, and before to.
func (rs Results) PlannedIn(from, to time.Duration) Results {
	return rs.Where(func(r Result) bool { return from <= r.Planned && r.Planned < to })
}

// EndedIn returns the results that ended at or after from, and before to.
func (rs Results) EndedIn(from, to time.Duration) Results {
	return rs.Where(func(r Result) bool { return from <= r.Ended && r.Ended < to })
}

// Quantile returns the nearest-rank quantile of a measure, or 0 of no results.
func (rs Results) Quantile(q float64, measure func(Result) time.Duration) time.Duration {
	if len(rs) == 0 {
		return 0
	}
	values := make([]time.Duration, len(rs))
	for i, r := range rs {
		values[i] = measure(r)
	}
	slices.Sort(values)
	return values[max(0, int(math.Ceil(q*float64(len(values))))-1)]
}

// Min returns the least of a measure, or 0 of no results.
func (rs Results) Min(measure func(Result) time.Duration) time.Duration {
	return rs.Quantile(0, measure)
}

// Max returns the greatest of a measure, or 0 of no results.
func (rs Results) Max(measure func(Result) time.Duration) time.Duration {
	return rs.Quantile(1, measure)
}
