package quota

import (
	"cmp"
	"slices"
	"time"
)

// Moving a unit costs a dial, so the group's usual dial time is the measure of what is
// worth moving. TestWhatARoundTakes covers each of these.
const (
	// A connection counts as unused after this many dial times, and at least shortestUnused.
	unusedDials    = 4
	shortestUnused = time.Millisecond

	// A route keeps its only connection for a turn of this many dial times, up to longestTurn.
	// Otherwise routes that outnumber the units would dial for every call.
	turnDials   = 20
	longestTurn = time.Second

	// A round counts on a promised unit for this long, and on one whose connection is closing for this long.
	promiseLasts = 50 * time.Millisecond
	closingLasts = time.Second
)

// Once a suspect in line has not tried its server for this long, no other gets a longer try. Twelve silent
// routes that took 4 s each kept one that was back waiting for 48 s.
// See TestGroupServesARouteThatComesBackAmongOthersThatDoNot.
const suspectOverdueAfter = 8 * time.Second

// A round is one attempt to free units for the routes in line. It works on a snapshot of the quota.
type round struct {
	quota    *Quota
	dialTime time.Duration

	needy    []standing // the routes in line, poorest first, without the suspects over their limit
	unserved []standing // those of them for whom no unit is on its way
	holders  []standing // richest first

	wanted, found int
	// Suspects share a small limit, so they take turns to try their servers. While they hold more
	// than that, none gets a longer try.
	suspectExcess int
	// suspectsWait says that a suspect is in line beyond that limit, and can only get the unit of
	// another. So the round abandons one more dial than the other routes need.
	suspectsWait   bool
	suspectOverdue bool
	sawIdle        bool
}

type standing struct {
	*Member
	rank       int
	waitedLong bool // it has been in line for as long as a dial takes
}

// newRound needs q.mu.
func (q *Quota) newRound() *round {
	now, a := q.clock.Now(), &q.arbiter
	r := &round{quota: q, dialTime: q.dialTime.Load(), suspectExcess: q.suspectUnits - q.suspectLimit}
	suspects := q.suspectUnits
	for m := range q.inLine {
		if m.suspect {
			if suspects++; suspects > q.suspectLimit {
				r.suspectsWait = true
				r.suspectOverdue = r.suspectOverdue || now-m.failedAt >= suspectOverdueAfter
				continue
			}
		}
		r.needy = append(r.needy, standing{m, q.rank(m, now), now-m.waitingSince >= r.dialTime})
		r.wanted += m.wants
	}

	if now-a.promisedAt >= promiseLasts {
		a.promised = 0
	}
	coming := a.promised
	if len(r.needy) > 0 && now-max(q.lastFreed, r.needy[0].waitingSince) < closingLasts {
		coming += q.closing
	}
	r.wanted -= coming
	r.suspectsWait = r.suspectsWait && a.promised == 0

	if r.wanted > 0 || r.suspectsWait {
		for m := range q.holders {
			r.holders = append(r.holders, standing{Member: m, rank: m.units})
		}
	}
	slices.SortStableFunc(r.needy, func(a, b standing) int { return cmp.Compare(a.rank, b.rank) })
	slices.SortFunc(r.holders, func(a, b standing) int { return cmp.Compare(b.rank, a.rank) })
	r.unserved = r.needy[min(coming, len(r.needy)):]
	return r
}

// run first takes connections that lie unused, and then dials that have stalled: those may
// only be going to a distant server, and callers wait for them. If that is not enough, routes give way to those that are clearly worse off.
func (r *round) run() {
	for _, take := range []func(*Member){r.takeUnused, r.takeStalled} {
		for _, h := range r.holders {
			if r.found < r.wanted || r.suspectsWait {
				take(h.Member)
			}
		}
	}
	for _, rich := range r.holders {
		if r.found >= len(r.unserved) {
			break
		}
		// With a difference of one unit, a move would only swap the two routes' places.
		poor := r.unserved[r.found]
		if rich.Member != poor.Member && (poor.rank == rankNothing || poor.waitedLong && rich.rank > poor.rank+1) && r.putInDebt(rich.Member) {
			rich.route.Rebalance()
		}
	}
	if !r.sawIdle && r.wanted > 0 {
		for _, m := range r.needy {
			m.route.TrimQueue()
		}
	}
}

// takeStalled abandons the member's dials that hang. A route that this leaves with no
// connection is a suspect, and its dials also give way to other suspects.
func (r *round) takeStalled(m *Member) {
	q := r.quota
	abandoned := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		r.promise()
		if m.open == 0 {
			q.setSuspect(m, true)
			r.suspectExcess = q.suspectUnits - q.suspectLimit - q.arbiter.promised
			if r.found > r.wanted { // This dial's unit is left for a suspect.
				r.suspectsWait = false
			}
		}
	}
	for r.found < r.wanted || r.suspectsWait && r.hasNoConnection(m) {
		if !m.route.AbandonStalled(r.dialTime, r.suspectExcess <= 0 && !r.suspectOverdue, abandoned) {
			return
		}
	}
}

func (r *round) hasNoConnection(m *Member) bool {
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	return m.open == 0
}

func (r *round) takeUnused(m *Member) {
	if r.found >= r.wanted {
		return
	}
	closed, hadIdle := m.route.CloseUnused(r.wanted-r.found, max(shortestUnused, unusedDials*r.dialTime))
	r.found += closed
	r.sawIdle = r.sawIdle || hadIdle
}

// putInDebt has the member give up the next connection that is free, if it can spare one.
func (r *round) putInDebt(m *Member) bool {
	q := r.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	inItsTurn := m.open == 1 && q.clock.Now()-m.openedAt < min(turnDials*r.dialTime, longestTurn)
	if m.open == 0 || inItsTurn || m.owes.Swap(true) {
		return false
	}
	r.promise()
	if !m.isDebtor {
		m.isDebtor = true
		q.arbiter.debtors = append(q.arbiter.debtors, m)
	}
	return true
}

// promise needs quota.mu.
func (r *round) promise() {
	r.found++
	r.quota.arbiter.promised++
	r.quota.arbiter.promisedAt = r.quota.clock.Now()
}
