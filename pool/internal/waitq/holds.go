package waitq

import (
	"math"
	"time"
)

const (
	// The means follow about this many holds, and the shape many more.
	meanOver, shapeOver = 16, 128
	// Holds are uneven if their mean is this many times their geometric mean. That is
	// 1.8 for exponential times, and 3.1 for lognormal ones with a σ of 1.5.
	unevenRatio = 2.1
	// A recentMax covers between one and two windows of this many samples.
	maxWindow = 32
)

// holds describes how long a class of callers keeps its connections.
type holds struct {
	samples      int
	recent, long means
	longest      recentMax
}

// means are moving averages of holds in nanoseconds, and of their logarithms.
type means struct{ plain, log float64 }

func (m *means) add(hold, log float64, over int) {
	m.plain += (hold - m.plain) / float64(over)
	m.log += (log - m.log) / float64(over)
}

func (h *holds) add(hold time.Duration) {
	h.samples = min(h.samples+1, shapeOver)
	log := math.Log(float64(hold + 1))
	h.recent.add(float64(hold), log, min(h.samples, meanOver))
	h.long.add(float64(hold), log, h.samples)
	h.longest.add(hold)
}

func (h *holds) mean() time.Duration { return time.Duration(h.recent.plain) }

// typical is the geometric mean, which is near the median.
func (h *holds) typical() time.Duration { return time.Duration(math.Exp(h.recent.log)) }

// uneven reports whether a few long holds take most of the time.
func (h *holds) uneven() bool { return h.long.plain > unevenRatio*math.Exp(h.long.log) }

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
