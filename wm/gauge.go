package wm

import (
	"math"
	"time"
)

const (
	// More connections are worth having if throughput rises by at least this share
	// of their own rise: 5% for a fifth more.
	leastReturn = 0.25
	// Margins, in standard errors.
	convincing = 1.5
	certain    = 3

	// Fewer completions than this say nothing of a limit.
	fewestToJudge = 16
	// This many do for a step that the next will build on.
	ample = 500
	// A careful measurement has plenty of completions, which makes its error 1.6%,
	// or else at least enough of them over patience cooldowns.
	plenty   = 4000
	enough   = 100
	patience = 15
)

// A gauge measures throughput at one limit.
type gauge struct {
	elapsed   time.Duration
	completed int64
	active    int64 // summed over the samples
	samples   int64
}

func (g *gauge) add(elapsed time.Duration, completed int64, active int) {
	*g = gauge{g.elapsed + elapsed, g.completed + completed, g.active + int64(active), g.samples + 1}
}

func (g *gauge) rate() float64 { return float64(g.completed) / max(g.elapsed, 1).Seconds() }

func (g *gauge) meanActive() float64 { return float64(g.active) / float64(max(1, g.samples)) }

func (t *turn) careful(g gauge) bool {
	return g.completed >= plenty && g.elapsed >= times(2, t.cfg.GrowCooldown) ||
		g.completed >= enough && g.elapsed >= times(patience, t.cfg.GrowCooldown)
}

// worth says by how many standard errors large did better than it had to, to be worth more than small.
func worth(small, large gauge) float64 {
	rise := max(0, large.meanActive()/max(1, small.meanActive())-1)
	return lead(large, small, 1+leastReturn*rise)
}

// lead returns by how many standard errors a's rate exceeds factor times b's,
// taking completions to be as irregular as a Poisson process.
func lead(a, b gauge, factor float64) float64 {
	a.completed, b.completed = max(1, a.completed), max(1, b.completed)
	return math.Log(a.rate()/(factor*b.rate())) / math.Sqrt(1/float64(a.completed)+1/float64(b.completed))
}
