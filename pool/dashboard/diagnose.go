package dashboard

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A failed dial says something of the server for this long.
const dialErrLasts = time.Minute

// diagnose returns the first finding. Causes come before their effects: failing dials open the
// breaker, and long holds make a queue. A pool fills up because more callers come or because
// each stays longer, and only the first is cured by a higher limit.
func diagnose(c *condition) diagnosis {
	for _, check := range []func(*condition) diagnosis{
		checkSwitchedOff, checkDials, checkBreaker, checkQueue, checkLeaks, checkAftermath, checkLastDial, remark,
	} {
		if found := check(c); found.Cause != "" {
			return found
		}
	}
	return diagnosis{Summary: allWell}
}

func checkSwitchedOff(c *condition) diagnosis {
	switch {
	case c.closed:
		return diagnosis{trouble, causeClosed, "The pool is closed.", "The program has closed it, so every acquire fails."}
	case c.HeldOpen:
		return diagnosis{trouble, causeBreaker, "The breaker was opened by hand, and every caller is turned away.", "It stays open until someone closes it."}
	}
	return diagnosis{}
}

const (
	dialAdvice     = "The dial error says why. A higher limit will not help."
	keepOpenAdvice = "Do not reset or drain it: what is open cannot be replaced. " + dialAdvice
)

func checkDials(c *condition) diagnosis {
	failed := func() string { return counted(c.FailedDials, "dial") + " failed in " + spoken(c.FailingFor) }
	// The pool pauses between dials that fail, so an older failure still counts while callers lack a connection that the limit allows.
	isMissed := c.callersSuffer() && c.open() < c.MaxConnections
	isFailing := c.FailedDials > 0 && (c.DialErrAge < recentPeriod || isMissed)
	switch {
	case c.FailedDials > 0 && c.open() == 0 && c.DialErrAge < dialErrLasts:
		return diagnosis{trouble, causeDials, "It cannot connect: " + failed() + ", and no connection is open.", dialAdvice}
	case isFailing:
		summary := fmt.Sprintf("It cannot open new connections, and is left with %d: %s.", c.open(), failed())
		if c.callersSuffer() { // A lock can make the pools grow until the server is full.
			summary = sentences(summary, explainHolds(c).Summary)
		}
		return diagnosis{c.callersFare(), causeDials, summary, keepOpenAdvice}
	case isMissed && c.DialErr != nil && c.DialErrAge < samplePeriod: // A full server lets one in whenever another leaves.
		return diagnosis{c.callersFare(), causeDials, sentences(fmt.Sprintf("It cannot open new connections reliably, and is left with %d.", c.open()), c.harm()), keepOpenAdvice}
	case c.open() == 0 && c.Opening > 0 && c.LongestWait >= stuckWait && c.lately.served == 0:
		return diagnosis{trouble, causeDials, sentences("It cannot connect: dials get no answer.", c.harm()), "The server or the network is silent. A higher limit will not help."}
	case c.DialErr == nil && c.lately.dialFailures > 0: // a pool without an Inspector
		return diagnosis{c.callersFare(), causeDials, counted(c.lately.dialFailures, "dial") + " failed just now.", "The program's log may say why."}
	}
	return diagnosis{}
}

func checkLastDial(c *condition) diagnosis {
	if c.FailedDials == 0 || c.DialErrAge >= dialErrLasts && c.open() > 0 {
		return diagnosis{}
	}
	return diagnosis{warning, causeLastDial, fmt.Sprintf("The last dial failed, %s ago, and none has been tried since.", spoken(c.DialErrAge)),
		"Do not reset or drain it until one has worked. " + dialAdvice}
}

func checkBreaker(c *condition) diagnosis {
	var found diagnosis
	switch c.Circuit {
	case wm.CircuitOpen:
		found = diagnosis{trouble, causeBreaker, "The breaker is open, and every caller is turned away.", "The events say what opened it. It tries again by itself."}
	case wm.CircuitHalfOpen:
		found = diagnosis{c.callersFare(), causeBreaker, "The breaker is half-open, and lets only a few callers through.", "It closes by itself once they succeed."}
	default:
		return diagnosis{}
	}
	if holds := explainHolds(c); holds.Cause != "" {
		return diagnosis{found.Level, causeHolds, sentences(holds.Summary, found.Summary), holds.Advice}
	}
	return found
}

// checkQueue says why callers wait or fail.
func checkQueue(c *condition) diagnosis {
	if !c.callersSuffer() {
		return diagnosis{}
	}
	found := cmp.Or(explainHolds(c), explainShortage(c))
	// What is left of a fault's queue, or a surge's, calls for no higher limit.
	isOver := c.lately.afterFault && !c.surges() || c.surgeHasEnded()
	if isOver && found.Cause != causeHolds {
		return recovering(c)
	}
	found.Level, found.Summary = c.callersFare(), sentences(found.Summary, c.harm())
	return found
}

// explainHolds has no level, which depends on the harm. The pool cannot see what its holders wait for, so the advice names each possibility.
func explainHolds(c *condition) diagnosis {
	usual := c.UsualHold.Median
	if n, age := c.stuckLoans(); age > c.PresentHold.Median {
		summary := fmt.Sprintf("Connections are not coming back: %d of the %d in use have been out for about %s", n, max(n, c.ActiveConnections), spoken(age))
		if usual > 0 {
			summary += ", against the usual " + spoken(usual)
		}
		return diagnosis{Cause: causeHolds, Summary: summary + ". Look for a lock or a leak.",
			Advice: "See who holds them, and ask the server what those sessions wait for: if it is nothing, they have leaked. A higher limit only buys time."}
	}
	hold := c.longHold()
	if hold == 0 {
		return diagnosis{}
	}
	found := diagnosis{Cause: causeHolds,
		Summary: fmt.Sprintf("Connections are held %s times as long as usual: %s, against %s. Look for a lock, or a slow server or network.",
			rounded(float64(hold)/float64(usual)), spoken(hold), spoken(usual)),
		Advice: "See who holds them, and ask the server what those sessions wait for. A higher limit is no cure, and adds to a slow server's load."}
	if c.surges() {
		found.Summary = sentences(found.Summary, c.surge())
		found.Advice = "The callers may be more than the server can take, so reduce the load. " + found.Advice
	}
	return found
}

// explainShortage is for a queue behind connections that come back as usual.
func explainShortage(c *condition) diagnosis {
	hasRoom := c.ActiveConnections < c.MaxConnections
	eachHasDial := c.Opening >= max(1, c.WaitingRequests)
	// A pool can fill between two readings, but then some who waited are nearly always served.
	mayHaveFilled := c.Peak.ActiveConnections >= c.MaxConnections && (c.lately.reachedLimit || c.lately.urgentWaitTime > 0)
	switch {
	case c.inFullGroup && !c.lately.reachedLimit && !eachHasDial:
		return diagnosis{Cause: causeGroup, Summary: "Its group is full.", Advice: groupAdvice}
	case hasRoom && c.Opening > 0 && !c.lately.reachedLimit:
		return diagnosis{Cause: causeOpening, Summary: "Callers wait for new connections, with " + grouped(c.Opening) + " being opened.",
			Advice: "The limit has room. If this lasts, dials are slow. A minimum of idle connections spares callers that wait."}
	case hasRoom && !mayHaveFilled:
		return diagnosis{Cause: causeDeadlines, Summary: "Callers get no connection in time, though the limit has room.",
			Advice: "Their deadlines may have passed already, or be shorter than a dial. A higher limit helps only if they come in bursts, or have low priority."}
	case c.surges():
		return diagnosis{Cause: causeDemand, Summary: c.surge(), Advice: c.limitAdvice()}
	}
	return diagnosis{Cause: causeLimit, Summary: fmt.Sprintf("It is saturated at its limit of %s.", grouped(c.MaxConnections)), Advice: c.limitAdvice()}
}

func (c *condition) limitAdvice() string {
	if c.MaxConnections >= c.MaxCapacity {
		return "The limit is at MaxCapacity, which only a deploy can raise. Until then, reduce the load."
	}
	return "If the server has room, raise the limit in steps. If the hold time then rises and no more callers are served, the server is the bottleneck: go back."
}

// checkLeaks reports long holds that do no harm at this moment, but have just done some or have taken half of the pool.
func checkLeaks(c *condition) diagnosis {
	stuck, _ := c.stuckLoans()
	hasHarmed := c.lately.afterFault && c.takeMuch(c.ActiveConnections)
	if found := explainHolds(c); found.Cause != "" && (2*stuck >= c.MaxConnections || hasHarmed) {
		found.Level = warning
		return found
	}
	if c.lately.leaks > 0 && len(c.LoanAges) > 0 {
		return diagnosis{warning, causeHolds, fmt.Sprintf("A connection has been out for %s, which is past LeakThreshold.", spoken(c.LoanAges[0])),
			"The list of holders says where it was acquired."}
	}
	return diagnosis{}
}

func checkAftermath(c *condition) diagnosis {
	if c.lately.afterFault || c.lately.turnedAway > 0 {
		return recovering(c)
	}
	return diagnosis{}
}

func recovering(c *condition) diagnosis {
	return diagnosis{warning, causeRecovering, sentences("It is recovering.", c.harm()), "Change nothing yet. The charts and the events show what happened."}
}

// remark names what is unusual while callers are served as ever.
func remark(c *condition) diagnosis {
	var found diagnosis
	switch low := c.ByPriority[pool.Low].Waiting; {
	case low > 0:
		return diagnosis{Cause: causeBackground, Summary: fmt.Sprintf("%s Background work queues, as it is meant to: %s of low priority.", allWell, counted(low, "caller"))}
	case !c.takeMuch(c.ActiveConnections):
		return diagnosis{}
	case c.surges():
		found = diagnosis{Cause: causeDemand, Summary: c.surge()}
	}
	// Pipelined holds a connection for a batch, which grows with the load.
	if stuck, _ := c.stuckLoans(); stuck > 0 || c.SharedStatements == 0 {
		found = cmp.Or(explainHolds(c), found)
	}
	if found.Cause != "" {
		found.Summary = "Callers are served in time. " + found.Summary
	}
	return found
}

func (c *condition) surge() string {
	return fmt.Sprintf("There are more callers than usual: %s a second, against %s.", rounded(c.lately.demand()), rounded(c.lately.usualDemand))
}

// harm says what callers suffer, if anything.
func (c *condition) harm() string {
	var waiting, turnedAway string
	if n := urgentWaiters(&c.Stats); n > 0 {
		waiting = counted(n, "caller") + " waiting."
	}
	if a := &c.lately; a.turnedAway > 0 {
		turnedAway = fmt.Sprintf("%s turned away in the last %.0f s.", counted(a.turnedAway, "caller"), max(1, a.seconds))
	}
	return sentences(waiting, turnedAway)
}
