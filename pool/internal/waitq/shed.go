package waitq

import (
	"math/bits"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Under overload, first in, first out serves each caller just before its deadline.
// The caller then times out in the middle of its request, which often costs the
// connection too, and nobody succeeds. So a standing queue skips those who would
// not finish, judging by how long recent callers held their connections.
//
// A hold is the time from a grant to the end of the loan. A caller's allowance is
// the time from its arrival to its deadline. TestJudge covers the first three numbers, and
// TestCallersWithShortAllowancesAreTriedLessAsTrialsFail the rest.
const (
	holdsKept = 64
	// Holds up to this many times the shortest are taken to be the same kind of work.
	sameKindFactor = 32
	// A margin loses one part in this many with each loan that ends in time.
	marginDecay = 512

	firstTrialGap, longestTrialGap = 4, 64
)

// A loadShedder judges whether a waiter still has time for its work.
type loadShedder struct {
	holds []time.Duration // the latest, as a circular buffer
	next  int

	// A margin is twice the most time that a caller had left when it was served, and
	// yet ran out of. Callers with similar allowances share one: see allowanceClass.
	margins map[int]time.Duration

	// A waiter whose whole allowance is shorter than the holds call for is either
	// hopeless or has quicker work than the rest, and only serving it can tell. So one
	// is served as a trial after each trialGap of them. While trials succeed, all are.
	trialGap, sinceTrial int
	triedBefore          bool // until then the gap is firstTrialGap
}

// A Loan is the queue's record of a connection that it granted.
type Loan struct {
	arrived, granted, deadline clock.Instant
	trial                      bool
}

// EndLoan tells the load shedder that a loan has ended.
func (q *Queue[L]) EndLoan(loan Loan, now clock.Instant) { q.shedder.learn(loan, now) }

// LongestHold returns the longest of the recent holds, or zero.
func (q *Queue[L]) LongestHold() time.Duration { return q.shedder.longestUpTo(clock.Never) }

func (s *loadShedder) learn(loan Loan, now clock.Instant) {
	if len(s.holds) < holdsKept {
		s.holds = append(s.holds, 0)
	}
	s.holds[s.next] = now - loan.granted
	s.next = (s.next + 1) % holdsKept

	inTime := now < loan.deadline
	allowance := loan.deadline - loan.arrived
	queueToBlame := loan.granted-loan.arrived >= allowance/4
	class := allowanceClass(allowance)
	switch margin := s.margins[class]; {
	case inTime && margin > 0:
		s.margins[class] = margin - margin/marginDecay
	case !inTime && queueToBlame:
		if s.margins == nil {
			s.margins = map[int]time.Duration{}
		}
		s.margins[class] = max(margin, 2*(loan.deadline-loan.granted))
	}

	if loan.trial {
		gap := 0
		if !inTime {
			gap = min(max(2*s.gap(), firstTrialGap), longestTrialGap)
		}
		s.trialGap, s.triedBefore = gap, true
	}
}

func (s *loadShedder) gap() int {
	if !s.triedBefore {
		return firstTrialGap
	}
	return s.trialGap
}

// judge says whether to serve a waiter now, and whether that is a trial.
//
// A waiter needs time for twice the shortest recent hold. The shortest is the measure
// so that quick lookups are not starved beside slow reports. A waiter that has spent half
// of its allowance in the queue needs more: twice a long hold of that kind, and the margin.
func (s *loadShedder) judge(arrived, deadline, now clock.Instant, queueAge time.Duration) (serve, trial bool) {
	if deadline == clock.Never || len(s.holds) == 0 {
		return true, false
	}
	waited, left, allowance := now-arrived, deadline-now, deadline-arrived
	shortest, halfSpent := slices.Min(s.holds), left < waited
	switch {
	case queueAge <= shortest: // a passing burst, not a standing queue
		return true, false
	case halfSpent && left < max(s.margins[allowanceClass(allowance)], 2*s.longestUpTo(min(sameKindFactor*shortest, allowance))):
		return false, false
	case left >= 2*shortest:
		return true, false
	case allowance >= 2*shortest || halfSpent: // it was the wait that left too little
		return false, false
	}
	if s.sinceTrial++; s.sinceTrial <= s.gap() {
		return false, false
	}
	s.sinceTrial = 0
	return true, true
}

// allowanceClass puts allowances within the same power of two together.
func allowanceClass(allowance time.Duration) int { return bits.Len64(uint64(allowance)) }

func (s *loadShedder) longestUpTo(limit time.Duration) (longest time.Duration) {
	for _, hold := range s.holds {
		if hold <= limit {
			longest = max(longest, hold)
		}
	}
	return longest
}
