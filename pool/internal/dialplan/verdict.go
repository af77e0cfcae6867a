package dialplan

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// TestWhomAFailedDialFails covers each of these.
const (
	// A queue is stuck once no waiter has been served for this long. Until then its
	// callers are spared a dial error.
	stuckAfter = time.Second
	// A failed dial fails more than one caller only once this many probes have failed in a row.
	severalProbes = 4
)

// A Verdict says which waiters get the error of a failed dial. The zero Verdict fails none.
type Verdict struct {
	// AtMost is how many of those whom the verdict covers fail, oldest first.
	AtMost int

	sequenceBelow uint64
	arrivedBy     clock.Instant
}

// Covers reports whether the caller may get the error.
func (v Verdict) Covers(c *waitq.Caller) bool {
	return c.Sequence < v.sequenceBelow && c.Arrived <= v.arrivedBy
}

// WhomToFail returns the verdict on d, whose failure has just been recorded. A caller
// only ever fails on a dial that began after it arrived.
func (p *Planner) WhomToFail(d *Dial, s Summary) Verdict {
	kind, patience := p.outage.kind, stuckAfter
	if kind == Permanent {
		patience = probeInterval
	}
	switch {
	case kind != Permanent && p.WaitOutErrors, p.anotherMayWork(d, s.Now), s.isAboutToBeServed(patience):
		return Verdict{}
	case kind == ServerFull:
		return Verdict{p.callersFor(s), d.Sequence, s.Now - stuckAfter}
	case p.outage.failedProbes < severalProbes, s.mayComeBack(p.outage.unusedSince, patience):
		return Verdict{1, d.Sequence, clock.Never}
	}
	return Verdict{p.callersFor(s), d.Sequence, clock.Never}
}

// isAboutToBeServed reports whether the open connections are serving the queue, or have had no time to.
func (s Summary) isAboutToBeServed(patience time.Duration) bool {
	q := s.Queue
	switch {
	case s.Returning > 0:
		return true
	case s.Open == 0:
		return false
	case q.LastGrant >= q.Since:
		return s.Now-q.LastGrant < patience
	}
	return s.Now-q.Since < min(patience, probeInterval+s.LongestHold)
}

// mayComeBack reports whether, by recent loans, a connection that was lent by the given instant
// or by the latest grant can still be expected back.
func (s Summary) mayComeBack(lentBy clock.Instant, patience time.Duration) bool {
	return s.Open > 0 && s.Now-max(lentBy, s.Queue.LastGrant) < s.LongestHold+patience
}

// anotherMayWork reports whether a dial is in flight that has not stalled, and is no later probe.
// Refusals come back sooner than connections do, so d's says little until that dial has ended.
func (p *Planner) anotherMayWork(d *Dial, now clock.Instant) bool {
	return slices.ContainsFunc(p.inFlight, func(other *Dial) bool {
		laterProbe := other.isProbe && other.Sequence > d.Sequence
		return !other.abandoned && !laterProbe && now-other.Started < p.stallTimeout(stallFloor)
	})
}

// callersFor returns how many callers the latest failure stands for: as many as would have failed
// since the one before, had each free slot dialled for one caller after another. So sharing probes
// never empties the queue sooner than the old pool would. A slot whose dial hangs is not free.
func (p *Planner) callersFor(s Summary) int {
	slots := max(1, s.Room)
	if p.ForDatabaseSQL {
		slots = 1 // It dials for a backlog on one goroutine.
	}
	rounds := float64(s.Now-max(p.outage.previous, s.Queue.OldestArrival)) / float64(max(1, p.outage.took))
	return int(max(1, min(rounds*float64(slots), float64(s.Queue.Length))))
}

// IsOutage reports whether a dial that has just failed or hung should count against the
// breaker: callers wait, and no open connection is likely to come back for them.
// See TestWhenFailedDialsAreAnOutage.
func (p *Planner) IsOutage(s Summary) bool {
	switch {
	case s.Queue.Length == 0:
		return false
	case p.WaitOutErrors: // The breaker's own window is then the time that holders are given.
		return !s.mayComeBack(0, 0)
	case p.Err() == nil && len(p.inFlight) > 0:
		return !s.mayComeBack(p.inFlight[0].Started, stuckAfter)
	}
	return !s.mayComeBack(p.outage.unusedSince, stuckAfter)
}
