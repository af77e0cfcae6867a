package dialplan

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// A Failure says what kind of error a dial had.
type Failure int

// The kinds of failure, as package pool documents them for its users.
const (
	Transient Failure = iota
	Permanent
	ServerFull
)

// While dials fail, all waiters share one probing dial at a time, so that a server in
// trouble sees ten attempts a second and not ten thousand. See TestProbesArePaced.
const (
	// The pause between probes starts here, and doubles up to probeInterval.
	firstProbePause = 10 * time.Millisecond
	probeInterval   = 100 * time.Millisecond
	maxDoublings    = 7

	// A queue is stuck once no waiter has been served for this long. Until then its
	// callers are spared a dial error. See TestWhomAFailedDialFails.
	stuckAfter = time.Second
)

// A failureStreak describes the dials that have failed since one last worked.
type failureStreak struct {
	err    error // the latest
	kind   Failure
	lastAt uint64 // in the pool's sequence
	probes int    // how many of them were probes
}

// Err returns the latest error if dials are failing, and otherwise nil.
func (p *Planner) Err() error { return p.failing.err }

// Failed records that d ended with an error, at the given place in the pool's sequence.
func (p *Planner) Failed(d *Dial, err error, kind Failure, sequence uint64, now clock.Instant) {
	p.remove(d)
	if d.abandoned {
		return
	}
	p.failures.Add(1)
	p.failing.err, p.failing.kind, p.failing.lastAt = err, kind, sequence
	if d.isProbe {
		p.failing.probes++
	}
	p.PostponeRefill(now)
}

// probe is the plan while dials are failing.
func (p *Planner) probe(s Summary) Plan {
	pause := firstProbePause << min(p.failing.probes, maxDoublings)
	due := p.lastStart + min(pause, probeInterval)
	if p.failing.kind == ServerFull && s.Open > 0 {
		// While the open connections keep the queue moving there is no hurry, so the pause may grow further.
		due = max(due, min(p.lastStart+pause, s.Queue.LastGrant+stuckAfter))
	}
	switch {
	case s.Now < due:
		return Plan{LookAgain: due}
	case s.Room > 0:
		return Plan{Start: 1, LookAgain: s.Now + probeInterval}
	}
	return p.WithoutRoom(s)
}

// A Verdict says which waiters get the error of a failed dial. The zero Verdict fails none.
type Verdict struct {
	sequenceBelow uint64
	arrivedBy     clock.Instant
}

// Fails reports whether the caller gets the error.
func (v Verdict) Fails(c *waitq.Caller) bool {
	return c.Sequence < v.sequenceBelow && c.Arrived <= v.arrivedBy
}

// WhomToFail returns the verdict on d, whose failure has just been recorded. A caller
// only ever fails on a dial that began after it arrived.
func (p *Planner) WhomToFail(d *Dial, s Summary) Verdict {
	kind, q := p.failing.kind, s.Queue
	patience := stuckAfter
	if kind == Permanent {
		patience = probeInterval
	}
	switch {
	case !d.isProbe && len(p.inFlight) > 0: // another dial of the same batch may yet work
		return Verdict{}
	case kind != Permanent && p.WaitOutErrors:
		return Verdict{}
	case s.Open > 0 && q.LastGrant >= q.Since && s.Now-q.LastGrant < patience: // open connections are serving the queue
		return Verdict{}
	case kind == ServerFull:
		return Verdict{d.Sequence, s.Now - stuckAfter}
	}
	return Verdict{d.Sequence, clock.Never}
}
