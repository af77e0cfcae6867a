package wm

import (
	"math"
	"slices"
	"time"
)

// In this package's comments, a name in brackets is the test, or the trace of bench/sim, that does worse without a number or a rule.
const (
	// Fewer holds than minLoans are too noisy to judge by (TestShortCallsDoNotCostLongOnesTheirConnections), and more
	// than holdsKept too old (longer_holds_few).
	minLoans, holdsKept = 16, 128
	// A statement is of another kind if it takes slowFactor times as long as the quickest 1/quickPart of the holds. A
	// crowded server slows all statements, and by less than that from one limit to the next (slow_tenth, slow_half).
	slowFactor, quickPart = 10, 5
	// The longest 1/rarePart of the holds are left out of a spread. One of a minute would make each cycle as long (rare_long_holds).
	rarePart = 64
	// This is for a pool that times no loan. At zero, every cycle's result would seem sure (slow_and_roomy/untimed).
	assumedDeviation = 0.3
	// Holds count as longer once they have grown by this factor, beyond their noise (TestGrowStepsAtTheHighMarkAndJumpsForAQueue).
	longerHolds = 1.15
	// A difference is sure at this many standard errors, as is usual in statistics.
	sureErrors = 2
	// The usual hold time is a mean of usualOver measurements, each of usualEvery or more without a
	// queue (TestGrowStepsAtTheHighMarkAndJumpsForAQueue).
	usualOver, usualEvery = 20, time.Second
)

// holds are the times of some loans, in seconds and oldest first. They are never changed in place, since a State is a value.
type holds []float64

// with returns the latest n of h and more.
func (h holds) with(more holds, n int) holds {
	all := h
	if len(more) > 0 {
		all = slices.Concat(h, more)
	}
	return all[max(0, len(all)-n):]
}

// sorted returns a sorted copy. It allocates once, where slices.Sorted would grow its result step by step.
func (h holds) sorted() holds {
	sorted := slices.Clone(h)
	slices.Sort(sorted)
	return sorted
}

// A typical is the hold time of a pool's ordinary statements: the geometric mean, without those of a slow kind.
type typical struct {
	hold  float64 // in seconds; zero if unknown
	noise float64 // the standard error of its logarithm
	loans int
}

func (h holds) typical() typical {
	if len(h) == 0 {
		return typical{}
	}
	sorted := h.sorted()
	ordinary, _ := slices.BinarySearch(sorted, slowFactor*sorted[len(h)/quickPart])
	var sum, squares float64
	for _, hold := range sorted[:ordinary] {
		log := math.Log(hold)
		sum, squares = sum+log, squares+log*log
	}
	n := float64(ordinary)
	return typical{hold: math.Exp(sum / n), noise: math.Sqrt(max(0, squares-sum*sum/n)) / n, loans: ordinary}
}

func (t typical) known() bool { return t.loans >= minLoans }

// longerThan allows for so many standard errors. Nothing is longer than an unknown time.
func (t typical) longerThan(other typical, errors float64) bool {
	return other.hold > 0 && t.hold > other.hold*longerHolds*math.Exp(errors*math.Hypot(t.noise, other.noise))
}

// A spread describes holds of all kinds.
type spread struct {
	// long is the mean length, in seconds, of the loans that are out at a given moment. It is that of the slow kind, if they take most of the time.
	long float64
	// deviation is the holds' standard deviation, as a share of their mean.
	deviation float64
}

func (h holds) spread() spread {
	if len(h) == 0 {
		return spread{}
	}
	h = h.sorted()[:len(h)-len(h)/rarePart]
	var sum, squares float64
	for _, hold := range h {
		sum, squares = sum+hold, squares+hold*hold
	}
	return spread{long: squares / sum, deviation: math.Sqrt(max(0, float64(len(h))*squares/(sum*sum)-1))}
}

// A timeShare adds up holds, each weighted by its length. So it describes the statements that fill the pool, however
// many quick ones run between them.
type timeShare struct {
	// These are sums over the holds h, with l for the logarithm of h.
	h, hl, hh, hhl, hhll float64
}

func (t *timeShare) add(more holds) {
	for _, h := range more {
		hl := h * math.Log(h)
		*t = timeShare{t.h + h, t.hl + hl, t.hh + h*h, t.hhl + h*hl, t.hhll + hl*hl}
	}
}

func (t *timeShare) typical() typical {
	if t.h == 0 {
		return typical{}
	}
	mean := t.hl / t.h
	squares := t.hhll - 2*mean*t.hhl + mean*mean*t.hh
	return typical{hold: math.Exp(mean), noise: math.Sqrt(max(0, squares)) / t.h, loans: int(t.h * t.h / t.hh)}
}

// holdTracker knows how long connections are held now, and when the server is not the bottleneck.
type holdTracker struct {
	recent   holds
	lastLoan time.Time // when a loan last ended, or no connection was in use

	usual        typical
	measurements int // those that usual is a mean of
	measuredAt   time.Time
	calm         holds // for the next measurement
}

func (h *holdTracker) observe(o *observation, searching bool) {
	if o.completed > 0 || o.Current.ActiveConnections == 0 || h.lastLoan.IsZero() {
		h.lastLoan = o.now
	}
	h.recent = h.recent.with(o.holds, holdsKept)
	if o.excess() > 0 || searching {
		return
	}
	h.calm = h.calm.with(o.holds, holdsKept)
	if len(h.calm) >= minLoans && o.since(h.measuredAt) >= usualEvery {
		h.measurements = min(h.measurements+1, usualOver)
		weight := 1 / float64(h.measurements)
		h.usual = typical{hold: math.Pow(h.usual.hold, 1-weight) * math.Pow(h.calm.typical().hold, weight)}
		h.calm, h.measuredAt = nil, o.now
	}
}

// spread returns that of the recent holds. Means show no deviation, so an untimed pool's is assumed.
func (h *holdTracker) spread(o *observation) spread {
	s := h.recent.spread()
	if !o.timed() {
		s.deviation = assumedDeviation
	}
	return s
}

// adopt takes a hold time that was measured under a queue for the usual one.
func (h *holdTracker) adopt(t typical) { h.usual, h.measurements = t, 1 }
