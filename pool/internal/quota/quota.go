package quota

import (
	"container/list"
	"math"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// TestAFreedUnitGoesToThePoorest covers both of these.
const (
	// A route whose queue has not moved for this long, beyond what its holds explain,
	// is starving. It ranks with the routes that have nothing.
	starvingAfter = time.Second

	// Suspect routes together may take one part in this many of the units from others.
	// That is enough to find out that they are back, and too few to slow the rest.
	suspectPart = 8
)

// A rank says how well off a route is. Between these two, it is the units that it holds.
const (
	rankNothing = 0
	rankLast    = math.MaxInt
)

// A Quota is the overall limit of a group.
type Quota struct {
	clock        clock.Clock
	suspectLimit int

	mu           sync.Mutex
	free         int // zero while any route is in line
	closing      int // units whose connections are being closed
	suspectUnits int
	holders      map[*Member]struct{} // the members that have any unit
	line         list.List            // of *Member, in the order in which they asked
	lastFreed    clock.Instant
	dialTime     clock.Average // over all routes
	arbiter      arbiter
}

// New returns a quota of limit units, all free.
func New(limit int) *Quota {
	q := &Quota{clock: clock.New(), suspectLimit: max(1, limit/suspectPart), free: limit, holders: map[*Member]struct{}{}}
	q.arbiter.alarm.Func = q.arbitrate
	return q
}

// Join returns an account for a new route. The quota forgets a member that holds and wants nothing.
func (q *Quota) Join(route Route) *Member { return &Member{quota: q, route: route} }

// The methods below need q.mu.

func (q *Quota) takeFree(m *Member) bool {
	if q.free == 0 {
		return false
	}
	q.free--
	q.addUnits(m, +1)
	return true
}

func (q *Quota) addUnits(m *Member, n int) {
	if m.suspect {
		q.suspectUnits += n
	}
	if m.units += n; m.units == 0 {
		delete(q.holders, m)
	} else {
		q.holders[m] = struct{}{}
	}
}

func (q *Quota) setSuspect(m *Member, suspect bool) {
	units := m.units
	q.addUnits(m, -units)
	m.suspect = suspect
	q.addUnits(m, units)
}

// passOn takes a unit from a member, and sets it aside for the poorest route in line.
func (q *Quota) passOn(from *Member) {
	now := q.clock.Now()
	q.addUnits(from, -1)
	q.lastFreed = now
	to := q.poorestInLine(now)
	if to == nil {
		q.free++
		return
	}
	q.addUnits(to, +1)
	to.reserved++
	to.starvesAt = max(to.starvesAt, now+starvingAfter)
	if to.wants--; to.wants == 0 {
		q.leaveLine(to)
	} else {
		q.line.MoveToBack(to.inLine)
	}
	go to.route.Rebalance() // the caller holds another pool's lock
}

// poorestInLine returns the first of the members with the lowest rank, or nil.
func (q *Quota) poorestInLine(now clock.Instant) (poorest *Member) {
	for m := range q.inLine {
		if poorest == nil || q.rank(m, now) < q.rank(poorest, now) {
			poorest = m
		}
		if q.rank(poorest, now) == rankNothing {
			break
		}
	}
	return poorest
}

func (q *Quota) inLine(yield func(*Member) bool) {
	for e := q.line.Front(); e != nil; e = e.Next() {
		if m, _ := e.Value.(*Member); !yield(m) {
			return
		}
	}
}

func (q *Quota) leaveLine(m *Member) {
	if m.inLine != nil {
		q.line.Remove(m.inLine)
		m.inLine = nil
	}
}

// rank says how well off a member in line is.
func (q *Quota) rank(m *Member, now clock.Instant) int {
	switch {
	case m.suspect && q.suspectUnits >= q.suspectLimit:
		return rankLast
	case now >= m.starvesAt:
		return rankNothing
	}
	return m.units
}
