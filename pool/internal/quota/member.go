package quota

import (
	"container/list"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

var errFull = errors.New("the group is at its overall limit")

// controllerStepCost keeps the controllers of a group to 10,000 steps a second between
// them, however many routes it has. See TestControllersSlowDownAsRoutesMultiply.
const controllerStepCost = 100 * time.Microsecond

// A Member is a route's account with a Quota, and its [Share].
type Member struct {
	quota *Quota
	route Route

	// The pool's lock guards these, so that most passes of the pool need no other.
	asked   bool // Take failed during this pass
	engaged bool // it failed during the last, so the member may be in line or have units set aside
	dormant bool

	// owes says that the route must close a connection for another's sake. It changes under quota.mu.
	owes atomic.Bool

	// quota.mu guards the rest.
	units    int // all that it holds, those set aside included
	reserved int // units set aside for it that it has yet to take
	open     int
	openedAt clock.Instant // when it last went from no connection to one
	suspect  bool          // it has no connection, and its dials fail or hang
	failedAt clock.Instant // when its last dial failed, or was abandoned
	isDebtor bool          // it is in arbiter.debtors

	inLine       *list.Element // nil unless it is waiting for units
	wants        int
	waitingSince clock.Instant
	starvesAt    clock.Instant // unless its queue moves before then
	grants       int64         // Need.Grants when starvesAt was set
}

var _ Share = (*Member)(nil)

// SetDormant stops TakeSpare from refilling a route that is about to be dropped. The
// next Take lifts that. It needs the pool's lock.
func (m *Member) SetDormant(dormant bool) { m.dormant = dormant }

// Take implements Share.
func (m *Member) Take(need Need) bool {
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	m.dormant = false
	switch {
	case m.reserved > 0:
		m.reserved--
		return true
	case q.takeFree(m):
		return true
	case m.open > 0:
		m.ask(need)
	case need.InFlight == 0:
		// A route that has yet to show that its server is alive displaces one connection, not fifty.
		need.Dials = 1
		m.ask(need)
	}
	return false
}

func (m *Member) ask(need Need) {
	q, now := m.quota, m.quota.clock.Now()
	m.asked, m.engaged, m.wants = true, true, need.Dials
	if m.inLine == nil || m.grants != need.Grants {
		m.grants, m.starvesAt = need.Grants, now+starvingAfter+2*need.LongestHold
	}
	if m.inLine == nil {
		m.inLine, m.waitingSince = q.line.PushBack(m), now
		q.scheduleRound(true)
	}
}

// TakeSpare implements Share.
func (m *Member) TakeSpare() bool {
	m.quota.mu.Lock()
	defer m.quota.mu.Unlock()
	return !m.dormant && m.quota.takeFree(m)
}

// EndBalance implements Share.
func (m *Member) EndBalance() {
	if !m.engaged {
		return
	}
	if m.asked {
		m.asked = false
		return
	}
	m.engaged = false
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	q.leaveLine(m)
	for ; m.reserved > 0; m.reserved-- {
		q.passOn(m)
	}
}

// Opened implements Share.
func (m *Member) Opened(took time.Duration) {
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dialTime.Add(took)
	q.setSuspect(m, false)
	if m.open++; m.open == 1 {
		m.openedAt = q.clock.Now()
	}
}

// DialFailed implements Share.
func (m *Member) DialFailed(abandoned bool) {
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	m.failedAt = q.clock.Now()
	if abandoned {
		q.arbiter.promiseKept()
	} else if m.open == 0 {
		q.setSuspect(m, true)
	}
	q.passOn(m)
}

// Closing implements Share. A connection pays the route's debt whatever it is closed for.
func (m *Member) Closing() {
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	m.open--
	q.closing++
	if m.owes.Swap(false) {
		q.arbiter.promiseKept()
	}
}

// Closed implements Share.
func (m *Member) Closed() {
	q := m.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closing--
	q.passOn(m)
}

// Owed implements Share.
func (m *Member) Owed() int {
	if m.owes.Load() {
		return 1
	}
	return 0
}

// Err implements Share.
func (m *Member) Err() error {
	if m.engaged {
		return errFull
	}
	return nil
}

// ControllerPause implements Share.
func (m *Member) ControllerPause() time.Duration {
	m.quota.mu.Lock()
	defer m.quota.mu.Unlock()
	return time.Duration(len(m.quota.holders)) * controllerStepCost
}
