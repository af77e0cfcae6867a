package dialplan

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/protect"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// Config holds the pool's settings that bear on dialling.
type Config struct {
	MinConns, MinIdle int
	// RefillPause is how long refilling waits after a failure or a drain.
	RefillPause time.Duration
	// WaitOutErrors says that waits have a time limit of their own, so that only a
	// permanent dial error need end them.
	WaitOutErrors bool
	// UserTimeout says that the user has set a timeout for every dial: see [protect.UntilItEnds].
	UserTimeout bool
	// ForDatabaseSQL says that the pool must be no worse than database/sql, where that differs from pgxpool.
	ForDatabaseSQL bool
}

// A Dial is one attempt to open a connection. It belongs to the pool, not to a
// caller: whoever is first in the queue when it ends gets the connection.
type Dial struct {
	// Sequence orders the dial among the pool's waiters and resets.
	Sequence uint64
	Started  clock.Instant
	// ResetAt is the sequence number of the first reset since the dial began, or zero.
	ResetAt uint64

	cancel    context.CancelFunc
	abandoned bool
	isProbe   bool // it began while dials were failing

	Protection protect.Mark
}

// Abandoned reports whether the pool cancelled the dial. Its error then says nothing of the server.
func (d *Dial) Abandoned() bool { return d.abandoned }

func (d *Dial) abandon() {
	d.abandoned = true
	d.cancel()
}

// A Planner is the state of one pool's dialling. Only its Config needs setting.
type Planner struct {
	Config

	inFlight   []*Dial // oldest first
	started    int64
	lastStart  clock.Instant
	lastWorked uint64 // the highest Sequence of a dial that worked
	refillAt   clock.Instant
	outage     outage
	burst      burst
	// cutShortAfter is the timeout of the last dial that was abandoned with no other to
	// count on. It is zero once one has worked.
	cutShortAfter time.Duration
	// These are Summary.Arrivals: the latest, and the latest when a dial began.
	arrivals, arrivalsAtLastStart int64

	average  clock.Average
	opening  atomic.Int32
	failures atomic.Int64
}

// A Summary is what the planner needs to know of the pool at one moment.
type Summary struct {
	Now clock.Instant
	// Open counts the open connections, and Room how many more dials the limit allows.
	Open, Room int
	// Returning counts the connections that will be free shortly, after a check or a hook.
	Returning int
	Queue     waitq.Progress
	// Arrivals counts the callers who have ever queued, and LongestHold is the longest recent loan.
	Arrivals    int64
	LongestHold time.Duration
	// BreakerWaits says that failed dials have opened the breaker, and callers are being refused.
	BreakerWaits bool
}

// A Plan is what the pool should do for its queue.
type Plan struct {
	// Start is how many dials to start. It is within the summary's Room.
	Start int
	// Abandon, if set, is a dial to pass to [Planner.Abandon].
	Abandon *Dial
	// Hanging says that dials hang for longer than callers wait, which the breaker should count as a failure.
	Hanging bool
	// LookAgain is when the plan may change although nothing has happened.
	LookAgain clock.Instant
}

// ForQueue returns the plan for the callers who are waiting, or whom the breaker is refusing.
func (p *Planner) ForQueue(s Summary) Plan {
	if s.Queue.Length == 0 && !s.BreakerWaits {
		return Plan{LookAgain: clock.Never}
	}
	p.arrivals = s.Arrivals
	if s.Room <= 0 && len(p.inFlight) == 0 {
		// The limit has fallen, so no dial will end the outage, and callers would be told of it for ever.
		p.outage = outage{}
	}
	switch {
	case s.BreakerWaits, p.Err() != nil:
		return p.probe(s)
	case s.Room > 0:
		return p.meetDemand(s)
	}
	return p.WithoutRoom(s)
}

// Unprovided returns how many more dials a queue of the given length could use. While dials
// are failing it can use only one.
func (p *Planner) Unprovided(waiting int) int {
	if p.Err() != nil {
		waiting = min(waiting, 1)
	}
	return waiting - len(p.inFlight)
}

// Begin records a new dial, which cancel can cut short.
func (p *Planner) Begin(sequence uint64, now clock.Instant, cancel context.CancelFunc) *Dial {
	d := &Dial{Sequence: sequence, Started: now, cancel: cancel, isProbe: p.Err() != nil}
	if p.UserTimeout {
		d.Protection.Set(protect.UntilItEnds)
	}
	p.inFlight = append(p.inFlight, d)
	p.opening.Add(1)
	p.lastStart, p.arrivalsAtLastStart = now, p.arrivals
	p.started++
	return d
}

// Succeeded records that d opened a connection, which ends any outage.
func (p *Planner) Succeeded(d *Dial, now clock.Instant) {
	p.remove(d)
	p.average.Add(now - d.Started)
	p.cutShortAfter, p.lastWorked = 0, max(p.lastWorked, d.Sequence)
	if p.Err() != nil {
		p.outage, p.refillAt = outage{}, 0
	}
}

func (p *Planner) remove(d *Dial) {
	i, _ := slices.BinarySearchFunc(p.inFlight, d.Sequence, func(d *Dial, sequence uint64) int {
		return cmp.Compare(d.Sequence, sequence)
	})
	p.inFlight = slices.Delete(p.inFlight, i, i+1)
	p.opening.Add(-1)
}

// NoteReset records in each dial in flight that the pool was reset after it began.
func (p *Planner) NoteReset(sequence uint64) {
	for _, d := range p.inFlight {
		d.ResetAt = cmp.Or(d.ResetAt, sequence)
	}
}

// AbandonAllBut cancels the dials in flight, except for the oldest keep of them.
func (p *Planner) AbandonAllBut(keep int) {
	for _, d := range p.inFlight[min(len(p.inFlight), max(0, keep)):] {
		d.abandon()
	}
}

// InFlight returns the number of dials that have not ended, abandoned ones included.
func (p *Planner) InFlight() int { return len(p.inFlight) }

// Opening is InFlight for a caller without the pool's lock.
func (p *Planner) Opening() int { return int(p.opening.Load()) }

// Started returns how many dials have begun.
func (p *Planner) Started() int64 { return p.started }

// Failures returns how many dials have failed, not counting abandoned ones.
func (p *Planner) Failures() int64 { return p.failures.Load() }

// AverageTime is the pool's one estimate of how long a dial takes. It is zero until one has worked.
func (p *Planner) AverageTime() time.Duration { return p.average.Load() }
