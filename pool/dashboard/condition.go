package dashboard

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// The tests in faults_test.go cover each of these.
const (
	// A wait is reported from slowWait on, and a caller who still waits after stuckWait counts as failing.
	slowWait, stuckWait = 50 * time.Millisecond, 3 * time.Second
	// Demand and hold time are unusual from this many times their usual values.
	surgeFactor, holdFactor = 1.5, 2
	// No younger loan counts as stuck, since the pool knows ages only to a second.
	stuckAge = 2 * time.Second
	// Loans matter once they take one in this many of the connections. Half would lose
	// sight of a lock each time that the controller doubles the limit.
	tellingPart = 3
	// A count is no chance once it is this many standard deviations from what was expected.
	deviations = 3
	// Failures have ended once this many were due and none came, which chance does less than once in a hundred times.
	enoughSpared = 5
)

// A condition is all that is known of a pool or a route at one moment. Its methods are the
// measurements that the diagnosis goes by.
type condition struct {
	pool.Stats
	pool.Inspection
	lately      activity
	closed      bool
	inFullGroup bool
}

// inspect adds to the condition what Stats does not have, with up to so many holders.
func (c *condition) inspect(ctx context.Context, p pool.Managed, holders int) {
	_, err := p.CircuitBreakerState(ctx)
	c.closed = errors.Is(err, pool.ErrClosed)
	if inspector := inspectorOf(p); inspector != nil {
		c.Inspection = inspector.Inspect(holders)
	}
}

// inspectorOf returns nil for a program's own implementation of Managed that has no Inspector.
func inspectorOf(p pool.Managed) *pool.Inspector {
	if inspectable, ok := p.(interface{ Inspector() *pool.Inspector }); ok {
		return inspectable.Inspector()
	}
	return nil
}

func (c *condition) open() int { return c.ActiveConnections + c.IdleConnections }

// highMark returns the controller's mark in percent, or for a pool without one the default.
func (c *condition) highMark() float64 {
	_, high := c.controller().Marks()
	return high
}

func (c *condition) controller() wm.Config { return wm.Config{HighMark: c.HighMark} }

// turnsAway says whether callers are still turned away. It leaves out those who got a dial's error, or the limit would be blamed for them.
func (c *condition) turnsAway() bool {
	return c.lately.turnedAway > c.lately.unconnected && c.lately.spared < enoughSpared
}

// callersSuffer says whether callers wait for long, or fail, now.
func (c *condition) callersSuffer() bool {
	meanWait := c.lately.urgentWaitTime / time.Duration(max(1, c.lately.served))
	return c.turnsAway() || c.LongestWait >= slowWait || urgentWaiters(&c.Stats) > 0 && meanWait >= slowWait
}

// callersFare grades a finding by whether callers fail.
func (c *condition) callersFare() level {
	if c.lately.turnedAway > 0 || c.LongestWait >= stuckWait {
		return trouble
	}
	return warning
}

// surges says whether more callers come than usual.
func (c *condition) surges() bool {
	a := &c.lately
	return a.knowsUsual && isSurge(a.calls, a.usualDemand*a.seconds)
}

func isSurge(calls int64, usual float64) bool {
	return float64(calls) > max(surgeFactor*usual, usual+deviations*math.Sqrt(usual))
}

// surgeHasEnded says whether the callers of the last moment are far fewer than those before, and no more than usual.
func (c *condition) surgeHasEnded() bool {
	a := &c.lately
	before := a.demand() * a.latestSeconds
	hasFallen := float64(a.latestCalls) < before-deviations*math.Sqrt(before)
	return c.surges() && hasFallen && !isSurge(a.latestCalls, a.usualDemand*a.latestSeconds)
}

// stuckLoans counts the loans that have been out for far longer than usual, and gives their median age.
// PresentHold cannot show them, since they have not ended. Both are zero unless the loans are a telling part.
func (c *condition) stuckLoans() (n int, age time.Duration) {
	tooOld := max(stuckAge, holdFactor*cmp.Or(c.UsualHold.P90, c.PresentHold.P90))
	for n < len(c.LoanAges) && c.LoanAges[n] >= tooOld {
		n++
	}
	// One loan may be meant to last, as for LISTEN, so it explains a queue only if it leaves no room.
	explainsQueue := n >= min(2, c.MaxConnections) && n*tellingPart >= c.ActiveConnections
	matters := c.takeMuch(n) || c.callersSuffer() && explainsQueue
	if n == 0 || !matters {
		return 0, 0
	}
	return n, c.LoanAges[n/2]
}

// longHold returns for how long loans are held if that is far longer than usual, and otherwise zero.
func (c *condition) longHold() time.Duration {
	present, usual := c.PresentHold.Median, c.UsualHold
	isLonger := present >= holdFactor*usual.Median
	switch {
	case usual.Median == 0:
		return 0
	case isLonger && present > usual.P90:
		return present
	case c.surges() || !c.callersSuffer():
		// Where quick and slow work are mixed, the signs below can come by chance. They count
		// only when there is a queue that the demand does not explain.
		return 0
	}
	// By Little's law this is the mean. It shows a slow minority, and does not lag in a small pool as the sample does.
	a := &c.lately
	mean, usualMean := a.heldSeconds/float64(max(1, a.served)), 0.0
	if a.usualDemand > 0 {
		usualMean = a.usualInUse / a.usualDemand
	}
	switch {
	case mean >= holdFactor*max(usualMean, usual.P90.Seconds()):
		return time.Duration(mean * float64(time.Second))
	case isLonger:
		return present
	}
	return 0
}

// hold is the hold time to show, and the one that the diagnosis speaks of. It is zero for a pool at rest.
func (c *condition) hold() time.Duration {
	if c.lately.calls == 0 && c.ActiveConnections == 0 {
		return 0
	}
	if _, age := c.stuckLoans(); age > c.PresentHold.Median {
		return age
	}
	return cmp.Or(c.longHold(), c.PresentHold.Median)
}

// takeMuch says whether so many loans are worth a word before callers suffer. One is not: it may be meant to last, as for LISTEN.
func (c *condition) takeMuch(loans int) bool {
	return loans > 1 && loans*tellingPart >= c.MaxConnections
}
