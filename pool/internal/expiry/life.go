package expiry

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// A connection is renewed one lead time before it expires, if it was in steady use
// during the lead time before that. See TestLife.
const (
	// The lead time is this part of the lifetime, up to longestLead.
	leadPart    = 5
	longestLead = 10 * time.Second
	// This many loans within a lead time count as steady use.
	steadyLoans = 3
)

type stage int

const (
	young    stage = iota
	counting       // its loans are being counted, to see whether it is worth renewing
	old            // nothing is left but to expire
)

// A Life follows one connection to the end of its lifetime.
type Life struct {
	expires clock.Instant
	lead    time.Duration

	stage       stage
	loansBefore uint64 // when counting began
	wasLent     bool   // at the previous step
	makingWay   bool   // see Renewals.MakeWay
}

// NewLife starts a life, and returns when to call Step first.
func NewLife(now clock.Instant, lifetime time.Duration) (l Life, firstStep clock.Instant) {
	l = Life{expires: clock.After(now, lifetime), lead: min(lifetime/leadPart, longestLead)}
	return l, l.expires - 2*l.lead
}

// Expires returns the end of the lifetime.
func (l *Life) Expires() clock.Instant { return l.expires }

// An Action is what the pool should do with a connection.
type Action int

// The results of Step.
const (
	Keep Action = iota
	// Renew means that the connection should be added to the pool's Renewals.
	Renew
	// MarkForClose means that it has expired. If it is idle, the next acquire or sweep will close it.
	MarkForClose
	// CloseWhenFree means that it has expired, and should be closed at once if it is idle. It
	// was on a long loan, whose release may have come after the expiry but before this step.
	// pgxpool closes a connection that is released after its expiry, and does not wait for a sweep.
	CloseWhenFree
)

// Step moves the life on, given the slot's count of loans and whether it is lent.
// It returns what to do, and when to call it next.
func (l *Life) Step(now clock.Instant, loans uint64, lent bool) (action Action, next clock.Instant) {
	wasLent := l.wasLent
	l.wasLent = lent
	switch {
	case now >= l.expires && wasLent:
		return CloseWhenFree, clock.Never
	case now >= l.expires:
		return MarkForClose, clock.Never
	case l.stage == young:
		l.stage, l.loansBefore = counting, loans
		return Keep, l.expires - l.lead
	case l.stage == counting && loans-l.loansBefore >= steadyLoans:
		action = Renew
	}
	l.stage = old
	return action, l.expires
}
