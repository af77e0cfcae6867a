package circuit

import (
	"cmp"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

// ErrOpenedByHand is the cause to give to Set on behalf of an operator.
var ErrOpenedByHand = errors.New("opened by SetCircuitBreaker")

// A Listener is the pool, as its circuit sees it. It is called under the pool's lock.
type Listener struct {
	// Moved reports a change of state. If the breaker opened, cause says why.
	Moved func(from, to breaker.State, cause error)
	// FailureStreak is told whether the closed breaker has counted a failure since the
	// last success. Only then does it need to hear of successes, which spares the hot path.
	FailureStreak func(bool)
}

// A Circuit is a pool's breaker. It must be initialised with Init.
type Circuit struct {
	breaker   *breaker.Breaker
	automatic bool
	listener  Listener
	status    atomic.Pointer[status]
	inStreak  bool

	setOpen      bool // Set opened the breaker, so nothing here moves it
	dialsFailing bool // failed dials have been reported, and nothing has worked since
	recovery     recovery
}

// A status is the state that the listener was last told of. It never changes once published.
type status struct {
	state breaker.State
	cause error // what opened the breaker last
}

// Init makes the breaker, which failures open only if automatic is set. acquireTimeout
// is the default of the breaker's window: an outage that callers can wait out must not open it.
func (c *Circuit) Init(cfg breaker.Config, automatic bool, acquireTimeout time.Duration, listener Listener) (err error) {
	cfg.Window = cmp.Or(cfg.Window, acquireTimeout)
	c.recovery.hasOpenFor = cfg.OpenFor != 0
	c.breaker, err = breaker.New(cfg)
	c.automatic, c.listener = automatic, listener
	c.status.Store(&status{state: breaker.Closed})
	return err
}

// State returns the state as of the last Sync. It needs no lock.
func (c *Circuit) State() breaker.State { return c.status.Load().state }

// Current returns the state and what opened the breaker last. If synced is false the
// breaker has moved since, and the caller must lock and call Sync. It needs no lock.
func (c *Circuit) Current() (state breaker.State, synced bool, cause error) {
	s := c.status.Load()
	return s.state, s.state == c.breaker.State(), s.cause
}

// HeldOpen reports whether an operator opened the breaker. It needs no lock.
func (c *Circuit) HeldOpen() bool {
	s := c.status.Load()
	return s.state == breaker.Open && errors.Is(s.cause, ErrOpenedByHand)
}

// Sync tells the listener if the breaker has moved.
func (c *Circuit) Sync() { c.sync(nil) }

func (c *Circuit) sync(cause error) {
	from, to := c.status.Load(), c.breaker.State()
	if to == from.state {
		return
	}
	if to != breaker.Open {
		cause = from.cause
	}
	c.status.Store(&status{to, cause})
	c.setStreak(false)
	c.setOpen, c.recovery.movedAt, c.recovery.resting = false, 0, false
	c.dialsFailing = c.dialsFailing && to != breaker.Closed
	c.listener.Moved(from.state, to, cause)
}

// Set moves the breaker, or returns an error if that is not a legal move.
func (c *Circuit) Set(state breaker.State, cause error) error {
	c.Sync()
	if err := c.breaker.Set(state); err != nil {
		return err
	}
	c.sync(cause)
	if state == breaker.Open {
		c.setOpen, c.dialsFailing = true, false
		// Even if it was open already, it now stays open for this cause.
		c.status.Store(&status{state, cause})
	}
	return nil
}

// A Pass is a call's permission to use a connection while the breaker is not closed.
// The zero Pass is that of an ordinary call.
type Pass struct {
	ticket  breaker.Ticket
	isProbe bool
}

// IsProbe reports whether the outcome of the call's loan is to be given to ReportProbe.
func (p Pass) IsProbe() bool { return p.isProbe }

// Admit decides on a call while the breaker is not closed, and updates its pass. A call
// that is a probe already stays one. A resting breaker lets more in than its probes, since the next
// dial either closes it or opens it and wakes them. If the call is refused, cause is what opened the breaker.
func (c *Circuit) Admit(pass *Pass) (admitted bool, cause error) {
	c.Sync()
	if pass.isProbe && c.State() == breaker.HalfOpen {
		return true, nil
	}
	if pass.ticket, pass.isProbe = c.breaker.Allow(); !pass.isProbe {
		if c.State() == breaker.HalfOpen && c.recovery.resting {
			return true, nil
		}
		return false, c.status.Load().cause
	}
	c.Sync() // it may have turned half-open just now
	return true, nil
}

// Withdraw frees the place of a probe that got no connection. It needs no lock.
func (c *Circuit) Withdraw(pass Pass) {
	if pass.isProbe {
		c.breaker.Report(pass.ticket, breaker.Ignored)
	}
}

// ReportProbe records how a probe's loan ended.
func (c *Circuit) ReportProbe(pass Pass, outcome breaker.Outcome, cause error) {
	c.breaker.Report(pass.ticket, outcome)
	c.sync(cause)
}

// Report records how an ordinary loan ended, if the breaker is closed and automatic.
func (c *Circuit) Report(outcome breaker.Outcome, cause error) {
	changesStreak := outcome == breaker.Failure || outcome == breaker.Success && c.inStreak
	if !changesStreak || !c.automatic || c.State() != breaker.Closed {
		return
	}
	ticket, _ := c.breaker.Allow()
	c.breaker.Report(ticket, outcome)
	c.setStreak(outcome == breaker.Failure)
	c.dialsFailing = c.dialsFailing && outcome == breaker.Failure
	c.sync(cause)
}

// ReportFailedDial records a dial failure that leaves the waiting callers, whose passes
// are given, with nothing to wait for. While half-open it fails the probes among them.
func (c *Circuit) ReportFailedDial(waiting iter.Seq[Pass], cause error) {
	switch c.State() {
	case breaker.Closed:
		if !c.dialsFailing {
			c.Report(breaker.Success, nil) // The window starts with the first failed dial, not with a loan before it.
		}
		c.dialsFailing = c.automatic
		c.Report(breaker.Failure, cause)
	case breaker.HalfOpen:
		for pass := range waiting {
			if pass.isProbe {
				c.dialsFailing = true
				c.breaker.Report(pass.ticket, breaker.Failure)
			}
		}
		c.sync(cause)
	case breaker.Open:
	}
}

// ReportDial records a dial that worked. That undoes what failed dials have done to the
// breaker, but says nothing of connections that break once they are lent.
func (c *Circuit) ReportDial() {
	if !c.dialsFailing {
		return
	}
	c.Report(breaker.Success, nil)
	if c.State() != breaker.Closed {
		_ = cmp.Or(c.Set(breaker.HalfOpen, nil), c.Set(breaker.Closed, nil)) // Both moves are legal.
	}
}

func (c *Circuit) setStreak(on bool) {
	c.inStreak = on
	c.listener.FailureStreak(on)
}
