package sim

import (
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// waits counts the acquires that took any time at all.
func (o outcome) waits() int {
	return len(o.results.Where(func(r load.Result) bool { return r.Wait() > 0 }))
}

func (o outcome) peak() (open int) {
	for _, c := range o.changes {
		open = max(open, c.open)
	}
	return open
}

func (o outcome) openAt(at time.Duration) (open int) {
	for _, c := range o.changes {
		if c.at <= at {
			open = c.open
		}
	}
	return open
}

func (o outcome) connectionSeconds() (sum float64) {
	for _, c := range o.changes {
		if remaining := max(0, o.lasts-max(c.at, leadIn)).Seconds(); c.closed {
			sum -= remaining
		} else {
			sum += remaining
		}
	}
	return sum
}

// churn counts the dials and closes after the time allowed for settling.
func (o outcome) churn() (n int) {
	for _, c := range o.changes {
		if c.at > o.settled && c.at <= o.lasts {
			n++
		}
	}
	return n
}

// failedPercent is of the requests that were sent from a time on.
func (o outcome) failedPercent(from time.Duration) float64 {
	sent := o.results.PlannedIn(from, o.lasts)
	return 100 * float64(len(sent.Failed())) / float64(len(sent))
}

// limit is that of the first pool, at the end.
func (o outcome) limit() int { return o.limits[len(o.limits)-1][0] }

// meanLimits returns each pool's mean limit over a stretch of time.
func (o outcome) meanLimits(from, to time.Duration) []float64 {
	samples, means := o.limits[from/limitsEvery:to/limitsEvery], make([]float64, len(o.limits[0]))
	for _, limits := range samples {
		for i, limit := range limits {
			means[i] += float64(limit) / float64(len(samples))
		}
	}
	return means
}
