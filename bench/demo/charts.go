package main

import (
	"image/color"
	"math"
	"time"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file says what the charts show; draw.go lays them out.

// Each point of a chart sums up this much time.
const bucket = 200 * ms

// The series' colours stay distinct under colour blindness (Okabe and Ito's palette).
var (
	blue      = color.NRGBA{0x00, 0x72, 0xb2, 0xff}
	sky       = color.NRGBA{0x56, 0xb4, 0xe9, 0xff}
	green     = color.NRGBA{0x00, 0x9e, 0x73, 0xff}
	orange    = color.NRGBA{0xe6, 0x9f, 0x00, 0xff}
	vermilion = color.NRGBA{0xd5, 0x5e, 0x00, 0xff}
	purple    = color.NRGBA{0xcc, 0x79, 0xa7, 0xff}
	ink       = color.NRGBA{0x1f, 0x29, 0x37, 0xff}
	grey      = color.NRGBA{0x6b, 0x72, 0x80, 0xff}
)

// A chart is drawn once for each pool, on one scale.
type chart struct {
	title  string
	height vg.Length
	series []series
	// A strip has no scale: its series colour the times at which they are 1.
	strip bool
}

type series struct {
	name  string
	color color.NRGBA
	look  look
	// value is NaN where there is nothing to show.
	value func(recording, span) float64
}

type look int

const (
	solid look = iota
	dashed
	filled
)

func charts() []chart {
	low, high := wm.Config{}.Marks()
	return []chart{
		{title: "Requests a second", height: 130, series: []series{
			{"offered", grey, dashed, func(r recording, s span) float64 { return perSecond(r.results.PlannedIn(s.from, s.to), s) }},
			{"served", green, filled, func(r recording, s span) float64 { return perSecond(r.endedIn(s).Served(), s) }},
			{"failed", vermilion, solid, func(r recording, s span) float64 { return perSecond(r.endedIn(s).Failed(), s) }},
		}},
		{title: "Connections", height: 130, series: []series{
			{"limit", grey, dashed, mean(func(s sample) int { return s.Limit })},
			{"active", sky, filled, mean(func(s sample) int { return s.Active })},
			{"open", blue, solid, mean(func(s sample) int { return s.Open })},
			{"high mark", orange, dashed, mark(high)},
			{"low mark", purple, dashed, mark(low)},
		}},
		{title: "Callers without a connection", height: 70, series: []series{
			{"waiting", purple, filled, mean(func(s sample) int { return s.waiting })},
		}},
		{title: "Latency of served requests, ms", height: 90, series: []series{
			{"p99", ink, solid, latency(0.99)},
			{"median", sky, solid, latency(0.5)},
		}},
		{title: "Circuit breaker", height: 16, strip: true, series: []series{
			{"closed", green, filled, breakerIs(wm.CircuitClosed)},
			{"open", vermilion, filled, breakerIs(wm.CircuitOpen)},
			{"half-open", orange, filled, breakerIs(wm.CircuitHalfOpen)},
		}},
	}
}

func (r recording) endedIn(s span) load.Results { return r.results.EndedIn(s.from, s.to) }

func perSecond(results load.Results, s span) float64 {
	return float64(len(results)) / (s.to - s.from).Seconds()
}

func inMillis(d time.Duration) float64 { return float64(d) / float64(ms) }

func mean(figure func(sample) int) func(recording, span) float64 {
	return func(r recording, during span) float64 {
		samples, sum := r.samplesIn(during), 0
		for _, s := range samples {
			sum += figure(s)
		}
		return float64(sum) / float64(len(samples))
	}
}

func mark(percent float64) func(recording, span) float64 {
	return func(r recording, during span) float64 {
		if r.peak == nil {
			return math.NaN()
		}
		return mean(func(s sample) int { return s.Limit })(r, during) * percent / 100
	}
}

func latency(q float64) func(recording, span) float64 {
	return func(r recording, during span) float64 {
		served := r.endedIn(during).Served()
		if len(served) == 0 {
			return math.NaN()
		}
		return inMillis(served.Quantile(q, load.Result.Latency))
	}
}

func breakerIs(state wm.CircuitState) func(recording, span) float64 {
	return func(r recording, during span) float64 {
		if r.peak == nil || r.samplesIn(during)[0].breaker != state {
			return math.NaN()
		}
		return 1
	}
}

// stretches returns a series' points, split where it has none. Each step
// contributes its middle, or in a strip both its ends.
func (s series) stretches(r recording, length time.Duration, strip bool) (all []plotter.XYs) {
	step, within := bucket, []time.Duration{bucket / 2}
	if strip {
		step, within = sampleEvery, []time.Duration{0, sampleEvery}
	}
	broken := true
	for at := time.Duration(0); at+step <= length; at += step {
		y := s.value(r, span{at, at + step})
		if math.IsNaN(y) {
			broken = true
			continue
		}
		if broken {
			all, broken = append(all, nil), false
		}
		for _, offset := range within {
			all[len(all)-1] = append(all[len(all)-1], plotter.XY{X: (at + offset).Seconds(), Y: y})
		}
	}
	return all
}
