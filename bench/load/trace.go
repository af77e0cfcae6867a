package load

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Trace holds the planned starts of a run's requests, in order.
type Trace []time.Duration

// A Phase is a stretch of load whose rate, in requests a second, changes linearly.
type Phase struct {
	From, To float64
	Lasts    time.Duration
}

// Steady is a phase with one rate. At rate 0 it is a pause.
func Steady(rate float64, lasts time.Duration) Phase { return Phase{rate, rate, lasts} }

// Burst starts n requests at once.
func Burst(n int) Trace { return make(Trace, n) }

// Even spaces the requests evenly, the first at the very start.
func Even(phases ...Phase) Trace { return plan(phases, func() float64 { return 1 }) }

// Poisson spaces the requests as independent callers would. A seed always gives the same trace.
func Poisson(seed uint64, phases ...Phase) Trace {
	return plan(phases, rand.New(rand.NewPCG(seed, 0)).ExpFloat64)
}

// plan starts a request each time the integral of the rate has grown by a gap.
func plan(phases []Phase, gap func() float64) Trace {
	var (
		trace Trace
		began time.Duration
		due   float64 // in requests since the phase began
	)
	for _, p := range phases {
		total := (p.From + p.To) / 2 * p.Lasts.Seconds()
		for ; due < total; due += gap() {
			trace = append(trace, began+p.timeOf(due))
		}
		began, due = began+p.Lasts, due-total
	}
	return trace
}

// timeOf solves From*t + slope*t²/2 = requests, in a form that holds when the slope is 0.
func (p Phase) timeOf(requests float64) time.Duration {
	if requests == 0 {
		return 0
	}
	slope := (p.To - p.From) / p.Lasts.Seconds()
	seconds := 2 * requests / (p.From + math.Sqrt(p.From*p.From+2*slope*requests))
	return time.Duration(math.Round(seconds * float64(time.Second)))
}
