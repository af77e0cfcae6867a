package compare

import (
	"slices"
	"time"
)

// An Outcome is how a call ended.
type Outcome int

const (
	// Served is a success.
	Served Outcome = iota
	// Failed is any failure but the three below.
	Failed
	// Refused is a failure by an open breaker.
	Refused
	// AcquireTimedOut is a failure by the pool's acquire timeout, before the caller's own limit.
	AcquireTimedOut
	// QueueFull is a failure by the pool's bound on waiters.
	QueueFull
)

// A Call is the record of a request, with all its calls and tries.
type Call struct {
	Began, Took time.Duration
	Outcome     Outcome
	Err         error
	// Done is the most of its calls that one try completed.
	Done int
}

func (c Call) ended() time.Duration { return c.Began + c.Took }

// A Result is the record of a run.
type Result struct {
	// Calls has those of each class.
	Calls [][]Call
	// Dials counts those for sessions, whether or not they worked.
	Dials int
	// Backends is the most sessions that one server had at once.
	Backends int
}

// Failures counts the requests of all classes that failed.
func (r *Result) Failures() int { return count(slices.Concat(r.Calls...), failed) }

func count(calls []Call, matches func(Call) bool) (n int) {
	for _, call := range calls {
		if matches(call) {
			n++
		}
	}
	return n
}

func (o Outcome) of(call Call) bool { return call.Outcome == o }

func failed(call Call) bool { return call.Outcome != Served }

func failedHalfDone(call Call) bool { return failed(call) && call.Done > 0 }

func refusedHalfDone(call Call) bool { return failedHalfDone(call) && call.Outcome != Failed }

// latency returns a quantile of the times of the calls that were served, or 0 if none was.
func latency(calls []Call, quantile float64) time.Duration {
	times := make([]time.Duration, 0, len(calls))
	for _, call := range calls {
		if call.Outcome == Served {
			times = append(times, call.Took)
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[int(quantile*float64(len(times)-1))]
}

// between returns the calls that began in a period.
func between(calls []Call, from, to time.Duration) []Call {
	return slices.DeleteFunc(slices.Clone(calls), func(call Call) bool { return call.Began < from || call.Began >= to })
}
