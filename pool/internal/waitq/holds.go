package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// holdsKept is how many holds describe a class, and how many make a window of a recentMax.
	holdsKept = 32
	// Holds are uneven if cutting them off at half their mean would serve this many times as many
	// callers. That figure is 1 for exponential times, and 2 for lognormal ones with a σ of 1.5.
	unevenGain = 1.6
)

// holds are the latest times from a grant to the end of the loan, for one class.
type holds struct {
	latest []time.Duration
	oldest int
}

func (h *holds) add(hold time.Duration) {
	if len(h.latest) < holdsKept {
		h.latest = append(h.latest, hold)
		return
	}
	h.latest[h.oldest], h.oldest = hold, (h.oldest+1)%holdsKept
}

// An outlook is what to expect of a loan.
type outlook struct {
	chance float64       // that the caller finishes its work
	cost   time.Duration // the connection time that it takes, finished or not; never zero
}

// yield is how many callers finish for each unit of connection time.
func (o outlook) yield() float64 { return o.chance / float64(o.cost) }

// within returns the outlook of a caller who is cut off after the given time.
func (h *holds) within(left time.Duration) outlook {
	if len(h.latest) == 0 {
		return outlook{chance: 1, cost: 1}
	}
	finished, total := 0, time.Duration(0)
	for _, hold := range h.latest {
		if hold <= left {
			finished++
		}
		total += min(hold, left)
	}
	return outlook{chance: float64(finished) / float64(len(h.latest)), cost: max(total/time.Duration(len(h.latest)), 1)}
}

// mostlyLonger reports whether the given hold is shorter than the usual one, or none is known.
func (h *holds) mostlyLonger(hold time.Duration) bool {
	return len(h.latest) == 0 || h.within(hold).chance < 0.5
}

// uneven reports whether a few long holds take most of the time.
func (h *holds) uneven() bool {
	all := h.within(clock.Never)
	return h.within(all.cost/2).yield() > unevenGain*all.yield()
}

// A recentMax is the greatest of the latest samples.
type recentMax struct {
	samples           int
	present, previous time.Duration
}

func (m *recentMax) add(sample time.Duration) {
	if m.samples == holdsKept {
		*m = recentMax{previous: m.present}
	}
	m.samples++
	m.present = max(m.present, sample)
}

func (m *recentMax) load() time.Duration { return max(m.present, m.previous) }
