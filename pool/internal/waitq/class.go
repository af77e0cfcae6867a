package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// Allowances are alike if they differ by less than one part in this many.
	likeness = 32
	// maxClasses bounds the work for each waiter where deadlines vary freely.
	maxClasses = 16
)

// A patience is how callers give up.
type patience struct {
	// allowance is the longest that they wait, by their deadline or the pool's timeout.
	allowance time.Duration
	// These are true of their contexts.
	canEnd, hasDeadline bool
}

func patienceOf(c *Caller) patience {
	p := patience{allowance: clock.Never, canEnd: c.Done != nil, hasDeadline: c.Deadline != clock.Never}
	if end := min(c.Deadline, c.GiveUpAt); end != clock.Never {
		p.allowance = max(end-c.Arrived, 0)
	}
	return p
}

// distance returns how far apart two allowances are, or Never for callers of different sorts.
func (p patience) distance(other patience) time.Duration {
	if p.canEnd != other.canEnd || p.hasDeadline != other.hasDeadline {
		return clock.Never
	}
	return (p.allowance - other.allowance).Abs()
}

// A class holds the waiters of one level who have the same patience.
type class[L any] struct {
	patience
	history
	ledger[L]

	// The late waiters were found to have too little time left. They came before the timely ones.
	late, timely list[Waiter[L]]
}

func (c *class[L]) waiting() int { return c.late.len + c.timely.len }

// classFor returns the class of a new waiter. If there are too many, it takes over one that is
// out of use, or else joins the nearest.
func (l *level[L]) classFor(p patience, now clock.Instant) *class[L] {
	var nearest, unused *class[L]
	distance := clock.Never
	for _, c := range l.classes {
		if d := c.distance(p); d < distance {
			nearest, distance = c, d
		}
		if c.waiting() == 0 && !c.losing(now) && (unused == nil || c.lastTurn < unused.lastTurn) {
			unused = c
		}
	}
	switch full := len(l.classes) >= maxClasses; {
	case distance <= p.allowance/likeness, full && unused == nil && nearest != nil:
		return nearest
	case !full || unused == nil:
		unused = new(class[L])
		l.classes = append(l.classes, unused)
	}
	*unused = class[L]{patience: p}
	return unused
}

// first returns the longest waiter, or nil.
func (c *class[L]) first() *Waiter[L] {
	if w := c.late.first(); w != nil {
		return w
	}
	return c.timely.first()
}

// last returns the newest waiter, or nil.
func (c *class[L]) last() *Waiter[L] {
	if w := c.timely.last(); w != nil {
		return w
	}
	return c.late.last()
}

func (c *class[L]) add(w *Waiter[L], asOldest bool, now clock.Instant) {
	w.class = c
	c.timely.push(&w.inClass, asOldest)
	c.flow.age(now-c.first().Arrived, now)
	c.flow.arrived++
}
