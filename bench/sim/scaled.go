package sim

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// A scaled builds scenarios with every number of connections multiplied by size, and
// every time by pace. Rates follow, so the pressure is the same at each scale.
type scaled struct {
	name       string
	size, pace float64
	seed       uint64
}

var scales = []scaled{{name: "given", size: 1, pace: 1}, {name: "small_fast", size: 0.6, pace: 0.5}, {name: "large_slow", size: 2, pace: 3}}

func (z scaled) conns(n int) int { return max(1, int(math.Round(float64(n)*z.size))) }

func (z scaled) at(seconds float64) time.Duration { return scale(time.Second, seconds*z.pace) }

func (z scaled) millis(n float64) time.Duration { return z.at(n / 1000) }

func (z scaled) rate(perSecond, seconds float64) load.Phase {
	return load.Steady(perSecond*z.size/z.pace, z.at(seconds))
}

// base has lognormal work, and a server that loses a fifth for each multiple of its knee, if it has one.
func (z scaled) base(maxConns, maxCapacity int, workMillis, deadlineMillis float64) scenario {
	return scenario{
		shape:    shape{seed: z.seed, hold: z.millis(workMillis), dial: z.millis(30)},
		maxConns: z.conns(maxConns), maxCapacity: z.conns(maxCapacity), deadline: z.millis(deadlineMillis),
		spread: 0.5, contention: 0.2,
	}
}

// payments is base with the payments preset, and deadlines of a second.
func (z scaled) payments(workMillis float64) scenario {
	s := z.base(50, 100, workMillis, 1000)
	s.minIdle, s.preset = z.conns(10), true
	return s
}

// sends gives the scenario Poisson arrivals, and their length.
func (s scenario) sends(phases ...load.Phase) scenario {
	s.trace, s.lasts = load.Poisson(s.seed, phases...), 0
	for _, p := range phases {
		s.lasts += p.Lasts
	}
	s.settled = s.lasts
	return s
}
