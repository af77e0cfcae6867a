package dialplan

import (
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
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

// While dials fail, all waiters share one probing dial at a time, so that a server in
// trouble sees ten attempts a second and not ten thousand. See TestProbesArePaced.
const (
	// The pause between probes starts here, and doubles up to probeInterval.
	firstProbePause = 5 * time.Millisecond
	probeInterval   = 100 * time.Millisecond
	maxDoublings    = 5
	// On a full server it grows by this much with each probe, up to stuckAfter.
	fullPausePerProbe = 15 * time.Millisecond

	// Once dials have failed for longOutage, refills that are due every stuckAfter or more
	// often become slowerRefills times rarer.
	longOutage    = 5 * time.Second
	slowerRefills = 4
	// Two failures with no dial between them for this long belong to different outages.
	outageForgottenAfter = 20 * time.Second

	// A queue is stuck once no waiter has been served for this long. Until then its
	// callers are spared a dial error. See TestWhomAFailedDialFails.
	stuckAfter = time.Second
	// A failed dial fails more than one caller only once this many probes have failed in a row.
	severalProbes = 4
	// Open connections that do not come back for this long are only being held, and no longer
	// keep the breaker from hearing of failed dials. See TestWhenFailedDialsAreAnOutage.
	onlyHeldAfter = 3 * time.Second
	// Long loans add to both of those times, but no more than this.
	longestReturn = 20 * time.Second
)

// A failureStreak describes the dials that have failed since the pool began to probe.
type failureStreak struct {
	err          error // the latest
	kind         Failure
	lastSequence uint64 // the highest Sequence among them
	probes       int    // how many probes have begun since the first
}

// A failureRun is the evidence that the server is down. Unlike a failureStreak it ends with
// any dial that works, however old, and with a pause in which nobody dialled.
type failureRun struct {
	probes          int
	began           clock.Instant // when its first dial failed, or the first since the latest loan
	latest          clock.Instant // when its latest dial failed
	loans           int64
	beforeTheLatest clock.Instant // when the dial before the latest failed
}

// Err returns the latest error if dials are failing, and otherwise nil.
func (p *Planner) Err() error { return p.failing.err }

// Failed records that d ended with an error.
func (p *Planner) Failed(d *Dial, err error, kind Failure, now clock.Instant) {
	p.remove(d, now)
	if d.abandoned {
		return
	}
	p.failures.Add(1)
	p.failing.err, p.failing.kind, p.failing.lastSequence = err, kind, max(p.failing.lastSequence, d.Sequence)
	if p.run.latest == 0 || d.Started-p.run.latest > outageForgottenAfter {
		p.failingSince = now
	}
	if p.run.latest == 0 || d.Started-p.run.latest > stuckAfter {
		p.run = failureRun{began: now, latest: now}
	}
	p.run.beforeTheLatest, p.run.latest = p.run.latest, now
	if d.isProbe {
		p.run.probes++
	}
	if p.PostponeRefill(now); now-p.failingSince > longOutage {
		p.refillAt = max(p.refillAt, now+slowerRefills*min(p.RefillPause, stuckAfter))
	}
}

// endsStreak reports whether d, which has worked, lets the pool dial for all its waiters again.
//
// Refusals come back sooner than connections do. So where only some dials fail, nearly every one
// that works began before one that failed. Such a dial counts too, but only one from each round
// of dials, and not on a full server, where it may have taken the last place.
func (p *Planner) endsStreak(d *Dial) bool {
	return d.Sequence > p.failing.lastSequence || p.failing.kind != ServerFull && d.Started >= p.streakEnded
}

// NoteLoans takes the count of all loans so far, after a failed dial. Loans that needed no
// wait show in nothing else, and mean as well that the open connections are serving.
func (p *Planner) NoteLoans(loans int64) {
	if loans != p.run.loans {
		p.run.loans, p.run.began = loans, p.run.latest
	}
}

// forgetOldFailures keeps a failure that nothing has borne out since from holding a later
// queue to one dial at a time. A full server is probed so seldom that its streak stands.
func (p *Planner) forgetOldFailures(now clock.Instant) {
	if len(p.inFlight) == 0 && now-p.lastEnd > stuckAfter && p.failing.kind != ServerFull {
		p.failing = failureStreak{}
	}
}

// probe is the plan while dials are failing, or the breaker is waiting for one to work.
func (p *Planner) probe(s Summary) Plan {
	pause := min(firstProbePause<<min(p.failing.probes, maxDoublings), probeInterval)
	if s.BreakerWaits {
		pause = probeInterval
	}
	due := p.lastStart + pause
	if p.failing.kind == ServerFull && s.Open > 0 {
		// While the open connections keep the queue moving there is less hurry, so the pause grows further.
		pause = min(time.Duration(p.failing.probes)*fullPausePerProbe, stuckAfter)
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
	kind, q := p.failing.kind, s.Queue
	patience := stuckAfter
	if kind == Permanent {
		patience = probeInterval
	}
	switch {
	case kind != Permanent && p.WaitOutErrors, p.anotherMayWork(d, s.Now):
		return Verdict{}
	case s.Returning > 0, s.Open > 0 && q.LastGrant >= q.Since && s.Now-q.LastGrant < patience: // open connections are serving the queue
		return Verdict{}
	case s.Open > 0 && s.Now-q.Since < min(patience, max(probeInterval, s.timeToReturn())): // they have had no time to
		return Verdict{}
	case kind == ServerFull:
		return Verdict{p.callersFor(d, s), d.Sequence, s.Now - stuckAfter}
	case p.run.probes < severalProbes || s.Open > 0 && s.Now-max(p.run.began, q.LastGrant) < patience+s.timeToReturn():
		return Verdict{1, d.Sequence, clock.Never}
	}
	return Verdict{p.callersFor(d, s), d.Sequence, clock.Never}
}

// timeToReturn is how long a connection may be out and still be expected back, by recent loans.
func (s Summary) timeToReturn() time.Duration { return min(2*s.LongestHold, longestReturn) }

// anotherMayWork reports whether a dial is in flight that has not stalled, and is no later probe.
// Refusals come back sooner than connections do, so d's says little until that dial has ended.
func (p *Planner) anotherMayWork(d *Dial, now clock.Instant) bool {
	return slices.ContainsFunc(p.inFlight, func(other *Dial) bool {
		laterProbe := other.isProbe && other.Sequence > d.Sequence
		return !other.abandoned && !laterProbe && now-other.Started < stallTimeout(stallFloor, p.AverageTime())
	})
}

// callersFor returns how many callers a failed probe stands for: as many as would have failed
// since the last one, had every free slot dialled for a caller of its own. So sharing probes
// never empties the queue sooner than pgxpool would. database/sql dials for a backlog one caller
// at a time, and has one for good once chance has filled its slots. Half full is near enough for that.
func (p *Planner) callersFor(d *Dial, s Summary) int {
	slots := max(1, s.Room+len(p.inFlight))
	rounds := float64(s.Now-p.run.beforeTheLatest) / float64(max(1, s.Now-d.Started))
	if p.ForDatabaseSQL && float64(s.Queue.Length) > max(1, rounds)*float64(slots)/2 {
		slots = 1
	}
	return int(max(1, min(rounds*float64(slots), float64(s.Queue.Length))))
}

// IsOutage reports whether a dial that has just failed or hung should count against the
// breaker: callers wait, and no open connection is likely to come back for them.
func (p *Planner) IsOutage(s Summary) bool {
	switch {
	case s.Queue.Length == 0 || s.Open == 0:
		return s.Queue.Length > 0
	case s.Now-s.Queue.LastGrant < s.timeToReturn():
		return false
	}
	// With a limit on waits, the breaker's own window is the time that holders are given.
	troubleBegan := p.run.began
	if p.run.latest == 0 && len(p.inFlight) > 0 {
		troubleBegan = p.inFlight[0].Started
	}
	return p.WaitOutErrors || s.Now-max(troubleBegan, s.Queue.LastGrant) >= onlyHeldAfter
}
