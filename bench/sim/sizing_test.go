package sim

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// This file has the traces of load that rises and falls on a healthy server.

func drawShape(seed uint64) shape {
	r := random(seed, 0)
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	return shape{
		seed: seed, top: between(15, 80), stretch: between(1, 2),
		hold: scale(time.Millisecond, between(20, 100)), dial: scale(time.Millisecond, between(10, 150)),
	}
}

// glide is a phase that goes between two shares of full load.
func (s shape) glide(from, to float64, lasts time.Duration) load.Phase {
	full := s.top / s.hold.Seconds()
	return load.Phase{From: from * full, To: to * full, Lasts: lasts}
}

func (s shape) level(share float64, lasts time.Duration) load.Phase {
	return s.glide(share, share, lasts)
}

// poisson sizes the pool as the SQL preset is: a limit near the peak, which can double.
func (s shape) poisson(phases ...load.Phase) scenario {
	phases = append([]load.Phase{load.Steady(phases[0].From, leadIn)}, phases...)
	limit := int(s.top + 4*math.Sqrt(s.top))
	built := scenario{shape: s, trace: load.Poisson(s.seed, phases...), maxConns: limit, maxCapacity: 2 * limit}
	for _, p := range phases {
		built.lasts += p.Lasts
	}
	built.settled = built.lasts
	return built
}

func (s scenario) settlingIn(d time.Duration) scenario {
	s.settled = d
	return s
}

// through joins shares of full load that lie a time apart.
func (s shape) through(apart time.Duration, shares ...float64) scenario {
	var phases []load.Phase
	for i := range shares[1:] {
		phases = append(phases, s.glide(shares[i], shares[i+1], apart))
	}
	return s.poisson(phases...)
}

func (s shape) step() scenario { return s.poisson(s.level(0.1, time.Second), s.level(1, time.Minute)) }

func (s shape) ramp() scenario { return s.through(scale(30*time.Second, s.stretch), 0.05, 1) }

func (s shape) spike() scenario {
	return s.poisson(s.level(0.03, time.Second), s.level(1, 2*time.Second), s.level(0.03, 5*time.Minute))
}

func (s shape) sine(period time.Duration, periods int) scenario {
	const points = 24
	var shares []float64
	for i := range periods*points + 1 {
		shares = append(shares, 0.525-0.475*math.Cos(2*math.Pi*float64(i)/points))
	}
	return s.through(period/points, shares...)
}

func (s shape) waves() scenario { return s.sine(scale(90*time.Second, s.stretch), 3) }

// officeDay is a day in an hour, from 4 in the morning, with nearly all its load in working hours. Its mean is 31% of its top.
func (s shape) officeDay() scenario {
	return s.through(time.Hour/24, .01, .01, .02, .08, .35, .75, 1, .95, .65, .75, .90, .80,
		.60, .30, .10, .05, .03, .02, .02, .01, .01, .01, .01, .01, .01)
}

// shopDay has a peak at lunch and a lower one in the evening. Its mean is 41% of its top.
func (s shape) shopDay() scenario {
	return s.through(time.Hour/24, .05, .07, .12, .22, .38, .52, .62, .78, 1, .85, .62, .55,
		.55, .65, .80, .68, .48, .32, .20, .12, .08, .06, .05, .05, .05)
}

func (s shape) steady() scenario {
	return s.poisson(s.level(0.3, 15*time.Minute)).settlingIn(5 * time.Minute)
}

func (s shape) square(half, lasts time.Duration) scenario {
	var phases []load.Phase
	for range lasts / (2 * half) {
		phases = append(phases, s.level(0.05, half), s.level(0.5, half))
	}
	return s.poisson(phases...).settlingIn(lasts / 2)
}

// fastSquare switches about as often as Shrink may step, and slowSquare rests for longer than UnusedFor.
func (s shape) fastSquare() scenario {
	return s.square(scale(2*time.Second, s.stretch), 10*time.Minute)
}

func (s shape) slowSquare() scenario {
	return s.square(scale(35*time.Second, s.stretch), 20*time.Minute)
}

// bursts are over in milliseconds, so that hardly a sample finds a connection in use.
func (s shape) bursts() scenario {
	built := s.poisson(s.level(0, 5*time.Minute)).settlingIn(2 * time.Minute)
	built.hold = time.Millisecond
	for at := 50 * time.Millisecond; at < built.lasts; at += scale(400*time.Millisecond, s.stretch) {
		for range int(s.top / 2) {
			built.trace = append(built.trace, at)
		}
	}
	return built
}
