package waitq

import (
	"math"
	"time"
)

const (
	// The mean and the deviation follow about this many holds, and the shape many more.
	meanOver, shapeOver = 16, 128
	// Holds are uneven if their mean is this many times their geometric mean. That is
	// 1.8 for exponential times, and 3.1 for lognormal ones with a σ of 1.5.
	unevenRatio = 2.1
	// A recentMax covers between one and two windows of this many samples.
	maxWindow = 32
)

// holds describes how long a class of callers keeps its connections.
type holds struct {
	samples         int
	mean, deviation time.Duration
	longest         recentMax

	longMean, logMean float64
}

func (h *holds) add(hold time.Duration) {
	h.samples = min(h.samples+1, shapeOver)
	weight := time.Duration(min(h.samples, meanOver))
	h.mean += (hold - h.mean) / weight
	h.deviation += ((hold - h.mean).Abs() - h.deviation) / weight
	h.longest.add(hold)
	h.longMean += (float64(hold) - h.longMean) / float64(h.samples)
	h.logMean += (math.Log(float64(hold+1)) - h.logMean) / float64(h.samples)
}

// typical is the geometric mean, which a few long holds hardly move.
func (h *holds) typical() time.Duration { return time.Duration(math.Exp(h.logMean)) }

// uneven reports whether a few long holds take most of the time.
func (h *holds) uneven() bool { return h.longMean > unevenRatio*float64(h.typical()) }

// A recentMax is the greatest of the latest samples.
type recentMax struct {
	samples           int
	present, previous time.Duration
}

func (m *recentMax) add(sample time.Duration) {
	if m.samples == maxWindow {
		*m = recentMax{previous: m.present}
	}
	m.samples++
	m.present = max(m.present, sample)
}

func (m *recentMax) load() time.Duration { return max(m.present, m.previous) }
