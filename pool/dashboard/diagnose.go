package dashboard

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// TestDiagnosis covers each of these.
const (
	// A wait is reported from slowWait on, and a caller who still waits after stuckWait counts as failing.
	slowWait, stuckWait = 50 * time.Millisecond, 3 * time.Second
	// A loan of this age is probably a leak or blocked, though a few may be meant, as for LISTEN.
	longHold = 30 * time.Second
	// A failed dial says something of the server for this long.
	dialErrLasts = time.Minute
)

const allWell = "Nothing is wrong."

type level int

const (
	healthy level = iota
	warning       // callers are served, but something needs a look
	trouble       // callers fail
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([...]string{healthy: "ok", warning: "warning", trouble: "trouble"}[l]), nil
}

// A diagnosis says in plain words what is wrong, and what to do about it.
type diagnosis struct {
	Level   level  `json:"level"`
	Summary string `json:"summary"`
	Advice  string `json:"advice,omitempty"`
}

// diagnose returns the gravest finding. Causes come before their effects: failing dials
// open the breaker, and stuck loans make a queue.
func diagnose(c *condition) diagnosis {
	var worst diagnosis
	for _, check := range []func(*condition) diagnosis{checkSwitchedOff, checkDials, checkBreaker, checkHolders, checkQueue} {
		if found := check(c); found.Level > worst.Level {
			worst = found
		}
	}
	if worst.Level == healthy {
		worst.Summary = allWell
	}
	return worst
}

func checkSwitchedOff(c *condition) diagnosis {
	switch {
	case c.closed:
		return diagnosis{trouble, "The pool is closed.", "The program has closed it, so every acquire fails."}
	case c.HeldOpen:
		return diagnosis{trouble, "The breaker was opened by hand, and every caller is turned away.", "It stays open until someone closes it."}
	}
	return diagnosis{}
}

func checkDials(c *condition) diagnosis {
	const advice = "The dial error says why. A higher limit will not help."
	failing := c.FailedDials > 0 && (c.DialErrAge < dialErrLasts || c.open() == 0)
	switch {
	case failing && c.DialErrAge >= dialErrLasts:
		return diagnosis{warning, fmt.Sprintf("The last dial failed, %s ago, and none has been tried since.", spoken(c.DialErrAge)), advice}
	case failing && c.open() == 0:
		return diagnosis{trouble, fmt.Sprintf("It cannot connect: %s failed in %s, and no connection is open.",
			counted(c.FailedDials, "dial"), spoken(c.FailingFor)), advice}
	case failing:
		return diagnosis{c.callersFare(), fmt.Sprintf("It cannot open new connections, and is left with %d: %s failed in %s.",
			c.open(), counted(c.FailedDials, "dial"), spoken(c.FailingFor)), "Do not reset or drain it: what is open cannot be replaced. " + advice}
	case c.open() == 0 && c.Opening > 0 && c.LongestWait >= stuckWait:
		return diagnosis{trouble, fmt.Sprintf("It cannot connect: dials get no answer, with %s waiting.", c.callersWaiting()),
			"The server or the network is silent. A higher limit will not help."}
	case c.DialErr == nil && c.lately.DialFailures > 0: // a pool without an Inspector
		return diagnosis{c.callersFare(), counted(c.lately.DialFailures, "dial") + " failed just now.", "The program's log may say why."}
	}
	return diagnosis{}
}

func checkBreaker(c *condition) diagnosis {
	switch c.Circuit {
	case wm.CircuitOpen:
		return diagnosis{trouble, "The breaker is open, and every caller is turned away.", "The events say what opened it. It tries again by itself."}
	case wm.CircuitHalfOpen:
		return diagnosis{c.callersFare(), "The breaker is half-open, and lets only a few callers through.", "It closes by itself once they succeed."}
	default:
		return diagnosis{}
	}
}

func checkHolders(c *condition) diagnosis {
	const advice = "That is a leak, or work that is blocked at the server. See who holds them: a higher limit only buys time."
	if len(c.Holders) == 0 {
		return diagnosis{}
	}
	// Holders has only the oldest, so of a large pool it is these that are judged.
	oldest, middle := c.Holders[0].Age, c.Holders[len(c.Holders)/2].Age
	switch {
	case middle >= stuckWait && c.ActiveConnections >= c.MaxConnections && c.queueIsSlow() && !c.moving:
		return diagnosis{trouble, fmt.Sprintf("Connections are not coming back: all %d are in use, one for %s, with %s waiting.",
			c.ActiveConnections, spoken(oldest), c.callersWaiting()), advice}
	case middle >= longHold && 2*c.ActiveConnections >= c.MaxConnections, c.lately.leaks > 0:
		level := warning
		if c.queueIsSlow() {
			level = c.callersFare()
		}
		return diagnosis{level, fmt.Sprintf("Connections are held for a long time, one for %s, with %d of %d in use.",
			spoken(oldest), c.ActiveConnections, c.MaxConnections), advice}
	}
	return diagnosis{}
}

func checkQueue(c *condition) diagnosis {
	if !c.queueIsSlow() {
		return diagnosis{}
	}
	summary := fmt.Sprintf("Callers wait for connections: %d of %d are in use, with %s waiting",
		c.ActiveConnections, c.MaxConnections, c.callersWaiting())
	if c.ActiveConnections >= c.MaxConnections {
		summary = fmt.Sprintf("It is saturated: %d of %d connections are in use, with %s waiting",
			c.ActiveConnections, c.MaxConnections, c.callersWaiting())
	}
	if n := c.lately.TurnedAway - c.lately.refused; n > 0 {
		summary += fmt.Sprintf(" and %s turned away in the last %.0f s", grouped(n), c.lately.Seconds)
	}
	advice := "If the server has room, raise the limit, and see whether more callers are served. If they are not, the server is the bottleneck."
	switch {
	case c.ActiveConnections < c.MaxConnections && c.Opening > 0:
		advice = "The limit has room, and connections are being opened."
	case c.MaxConnections >= c.MaxCapacity:
		advice = "The limit is at MaxCapacity, which only a deploy can raise. Look for callers that hold connections for long, or reduce the load."
	}
	return diagnosis{c.callersFare(), summary + ".", advice}
}

func (c *condition) callersWaiting() string { return counted(urgentWaiters(&c.Stats), "caller") }

// queueIsSlow does not count refusals by the breaker, which come from no queue.
func (c *condition) queueIsSlow() bool {
	meanWait := c.lately.WaitSeconds / float64(max(1, c.lately.Served))
	return c.LongestWait >= slowWait || c.lately.TurnedAway > c.lately.refused || urgentWaiters(&c.Stats) > 0 && meanWait >= slowWait.Seconds()
}

// callersFare grades a finding by whether callers fail.
func (c *condition) callersFare() level {
	if c.lately.TurnedAway > 0 || c.LongestWait >= stuckWait {
		return trouble
	}
	return warning
}
