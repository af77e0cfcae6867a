package dialplan

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A Failure says what kind of error a dial had.
type Failure int

// A Transient error may pass and a Permanent one will not. ServerFull means that the server
// works, but takes no more connections.
const (
	Transient Failure = iota
	Permanent
	ServerFull
)

// While dials fail, the waiters share probes, so that a server in trouble sees ten attempts a
// second and not ten thousand. The pause between two probes is as long as the outage has
// lasted, so it doubles, within these bounds. See TestProbesArePaced.
const (
	firstProbePause = 5 * time.Millisecond
	probeInterval   = 100 * time.Millisecond
)

// An outage is the record of the dials that have failed since one last worked.
type outage struct {
	// These describe the latest failure.
	err  error
	kind Failure
	took time.Duration

	began, previous, latest clock.Instant // the first failure, and the last two
	failedProbes            int

	loans       int64         // the pool's count at the latest failure
	unusedSince clock.Instant // the first failure that no loan has followed
}

// Err returns the latest error if dials are failing, and otherwise nil.
func (p *Planner) Err() error { return p.outage.err }

// Failed records that d ended with an error. loans is the count of all the pool's loans so far:
// those that needed no wait show in nothing else, and mean that the open connections are serving.
func (p *Planner) Failed(d *Dial, err error, kind Failure, loans int64, now clock.Instant) {
	p.remove(d)
	if d.abandoned {
		return
	}
	p.failures.Add(1)
	o := &p.outage
	if o.err == nil {
		*o = outage{began: now, latest: now, unusedSince: now}
	}
	o.err, o.kind, o.took = err, kind, now-d.Started
	o.previous, o.latest = o.latest, now
	if d.isProbe {
		o.failedProbes++
	}
	if loans != o.loans {
		o.loans, o.unusedSince = loans, now
	}
	p.PostponeRefill(now)
}

// probe is the plan while dials are failing, or the breaker is waiting for one to work.
func (p *Planner) probe(s Summary) Plan {
	due := p.nextProbe(s)
	switch {
	case s.Now < due:
		return Plan{LookAgain: due}
	case s.Room > 0:
		return Plan{Start: 1, LookAgain: s.Now + probeInterval}
	}
	return p.WithoutRoom(s)
}

func (p *Planner) nextProbe(s Summary) clock.Instant {
	if s.BreakerWaits {
		return p.lastStart + probeInterval
	}
	due := p.backOff(probeInterval)
	switch {
	case p.outage.kind == ServerFull && s.Open > 0:
		// There is less hurry while the open connections keep the queue moving.
		return max(due, min(p.backOff(stuckAfter), s.Queue.LastGrant+stuckAfter))
	case len(p.inFlight) > 0 && s.Arrivals == p.arrivalsAtLastStart:
		// Every waiter has had a dial begun for it. Where dials fail slowly, as to a dark
		// host, a few callers get only as many more as they would start themselves.
		// See TestAFewCallersGetFewProbesOfADarkHost.
		ownPace := p.outage.took / time.Duration(s.Queue.Length)
		return max(due, p.lastStart+min(ownPace, p.stallTimeout(stallFloor)))
	}
	return due
}

// backOff returns the end of the pause that follows the start of the latest dial.
func (p *Planner) backOff(longest time.Duration) clock.Instant {
	return p.lastStart + min(max(p.lastStart-p.outage.began, firstProbePause), longest)
}
