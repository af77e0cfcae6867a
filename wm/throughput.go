package wm

import (
	"math"
	"time"
)

const (
	// More connections are worth having if throughput rises by at least minReturn
	// times their own rise: 5% for a fifth more.
	minReturn = 0.25

	// A difference between two rates is likely or certain at so many standard errors.
	likely  = 1.5
	certain = 3

	// Fewer than minCompletions say nothing of a limit.
	minCompletions = 16
	// roughCompletions are enough to take a further step on.
	roughCompletions = 500
	// A precise measurement has preciseCompletions, which makes its error 1.6%. A slow
	// pool would take too long over that, and needs slowCompletions over slowCooldowns.
	preciseCompletions = 4000
	slowCompletions    = 100
	slowCooldowns      = 15
)

// A throughput is a measurement of the requests that a pool completes at one limit.
type throughput struct {
	elapsed   time.Duration
	completed int64
	active    int64 // summed over the samples
	samples   int64
}

func (t *throughput) add(elapsed time.Duration, completed int64, active int) {
	*t = throughput{t.elapsed + elapsed, t.completed + completed, t.active + int64(active), t.samples + 1}
}

// rate returns the completions a second.
func (t *throughput) rate() float64 { return float64(t.completed) / max(t.elapsed, 1).Seconds() }

func (t *throughput) meanActive() float64 { return float64(t.active) / float64(max(1, t.samples)) }

// precise says whether t is good enough to judge a limit by.
func (t *throughput) precise(cooldown time.Duration) bool {
	return t.completed >= preciseCompletions && t.elapsed >= times(2, cooldown) ||
		t.completed >= slowCompletions && t.elapsed >= times(slowCooldowns, cooldown)
}

// finished says whether t is precise, or has gone on for too long to wait for that.
func (t *throughput) finished(cooldown time.Duration) bool {
	return t.precise(cooldown) || t.elapsed >= times(2*slowCooldowns, cooldown)
}

// gain compares measurements at a small limit and a large one. It returns by how many
// standard errors the large one exceeded minReturn. Below zero, it was not worth having.
func gain(small, large throughput) float64 {
	rise := max(0, large.meanActive()/max(1, small.meanActive())-1)
	return lead(large, small, 1+minReturn*rise)
}

// lead returns by how many standard errors a's rate exceeds factor times b's,
// taking completions to be as irregular as a Poisson process.
func lead(a, b throughput, factor float64) float64 {
	a.completed, b.completed = max(1, a.completed), max(1, b.completed)
	return math.Log(a.rate()/(factor*b.rate())) / math.Sqrt(1/float64(a.completed)+1/float64(b.completed))
}
