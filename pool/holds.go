package pool

import (
	"math/bits"
	"slices"
	"time"
)

const (
	holdsKept = 64
	// Holds up to this many times the shortest are taken to be the same kind of work.
	likeHolds = 32
	// A margin loses this part of itself with each loan that ends in time.
	marginDecay = 512

	firstTrialGap, longestTrialGap = 4, 64
)

// holds judges from the loans that the queue made lately whether a waiter still
// has time for its work.
type holds struct {
	latest []time.Duration
	next   int

	// A margin is twice the most that a caller had left after queueing, and yet ran
	// out of time. Callers with a like allowance share one: see classOf.
	margins map[int]time.Duration

	// Waiters whose whole allowance is too short either are doomed or have quicker
	// work than the rest, and only serving one can tell. One is tried after each
	// trialGap of them, and while trials go well, all are.
	trialGap, sinceTrial int
}

// A stint is a loan that the queue made.
type stint struct {
	generation              uint64
	arrived, from, deadline instant
	trial                   bool
}

func (h *holds) add(s stint, now instant) {
	if len(h.latest) < holdsKept {
		h.latest = append(h.latest, 0)
	}
	h.latest[h.next] = now - s.from
	h.next = (h.next + 1) % holdsKept

	inTime := now < s.deadline
	allowance := s.deadline - s.arrived
	class := classOf(allowance)
	if margin := h.margins[class]; inTime && margin > 0 {
		h.margins[class] = margin - margin/marginDecay
	} else if queueToBlame := s.from-s.arrived >= allowance/4; !inTime && queueToBlame {
		if h.margins == nil {
			h.margins = map[int]time.Duration{}
		}
		h.margins[class] = max(margin, 2*(s.deadline-s.from))
	}
	if s.trial && inTime {
		h.trialGap = 0
	} else if s.trial {
		h.trialGap = min(max(2*h.trialGap, firstTrialGap), longestTrialGap)
	}
}

// judge says whether to serve a waiter now, and whether that is a trial.
//
// The shortest recent hold rules, so that quick lookups are not starved beside
// slow reports: a waiter needs twice that. One that has spent half of its time in
// the queue also needs room for a long hold of the same kind, and the margin.
func (h *holds) judge(arrived, deadline, now instant, queueAge time.Duration) (serve, trial bool) {
	if deadline == never || len(h.latest) == 0 {
		return true, false
	}
	waited, left, shortest := now-arrived, deadline-now, slices.Min(h.latest)
	switch {
	case queueAge <= shortest: // not a standing queue
		return true, false
	case left < waited && left < max(h.margins[classOf(waited+left)], 2*h.longestUpTo(min(likeHolds*shortest, waited+left))):
		return false, false
	case left >= 2*shortest:
		return true, false
	case waited+left >= 2*shortest || left < waited:
		return false, false
	}
	if h.sinceTrial++; h.sinceTrial <= h.trialGap {
		return false, false
	}
	h.sinceTrial = 0
	return true, true
}

func classOf(allowance time.Duration) int { return bits.Len64(uint64(allowance)) }

// longestUpTo returns the longest recent hold within limit. Those beyond it are another kind of work.
func (h *holds) longestUpTo(limit time.Duration) (longest time.Duration) {
	for _, d := range h.latest {
		if d <= limit {
			longest = max(longest, d)
		}
	}
	return longest
}
