package waitq

import (
	"cmp"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// Allowances are alike if they differ by less than one part in this many.
	likeness = 8
	// maxClasses bounds the work for each waiter where deadlines vary freely.
	maxClasses = 16
)

// A patience is how callers give up.
type patience struct {
	// allowance is the longest that they wait, by their deadline or the pool's timeout.
	allowance time.Duration
	// These are true of their contexts.
	canEnd, hasDeadline bool
	// loops says that they are workers, who keep one context for many requests.
	loops bool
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
	if p.canEnd != other.canEnd || p.hasDeadline != other.hasDeadline || p.loops != other.loops {
		return clock.Never
	}
	return (p.allowance - other.allowance).Abs()
}

// A class holds the waiters of one level who have the same patience.
type class[L any] struct {
	patience
	history
	lastTurn clock.Instant
	tickets  tickets

	// begun has the waiters whose request has begun, and fresh the others.
	begun, fresh line[L]
}

func (c *class[L]) waiting() int { return c.begun.len() + c.fresh.len() }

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

// oldest returns the longest waiter, or nil.
func (c *class[L]) oldest() *Waiter[L] {
	begun, fresh := c.begun.first(), c.fresh.first()
	if fresh == nil || begun != nil && begun.Arrived < fresh.Arrived {
		return begun
	}
	return fresh
}

// A line is waiters in order of arrival. The late ones were found to have too little
// time left, and came before the timely ones.
type line[L any] struct{ late, timely list[Waiter[L]] }

func (n *line[L]) len() int { return n.late.len + n.timely.len }

func (n *line[L]) first() *Waiter[L] { return cmp.Or(n.late.first(), n.timely.first()) }

func (n *line[L]) last() *Waiter[L] { return cmp.Or(n.timely.last(), n.late.last()) }

func (n *line[L]) add(w *Waiter[L], asOldest bool) { n.timely.push(&w.inClass, asOldest) }
