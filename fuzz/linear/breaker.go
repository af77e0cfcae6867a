package linear

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
)

// A Breaker records the calls of a breaker that starts closed. Time must stand
// still while any call runs.
type Breaker struct {
	history[breakerState]
	breaker *breaker.Breaker
	now     func() time.Time
	asked   atomic.Uint32
}

// NewBreaker returns a recorder for b, which was made from cfg with no field left
// to its default, and reads the clock now.
func NewBreaker(b *breaker.Breaker, cfg breaker.Config, now func() time.Time) *Breaker {
	r := &Breaker{breaker: b, now: now}
	r.start.cfg = &cfg
	return r
}

// A Pass is what one call of Allow returned. The zero Pass holds the zero Ticket.
type Pass struct {
	number uint32 // from 1 to maxPasses
	ticket breaker.Ticket
}

// Allow asks for a ticket. It panics after 31 calls.
func (b *Breaker) Allow() Pass {
	pass := Pass{number: b.asked.Add(1)}
	if pass.number > maxPasses {
		panic("linear: too many calls of Allow for the model")
	}
	b.do("Allow", pass.number, func() (ok any) {
		pass.ticket, ok = b.breaker.Allow()
		return ok
	}, func(s *breakerState) any { return s.allow(pass.number) })
	return pass
}

// Report hands the ticket back, even if it was refused or has been reported.
func (b *Breaker) Report(pass Pass, outcome breaker.Outcome) {
	b.do("Report", [...]any{pass.number, outcome}, func() any {
		b.breaker.Report(pass.ticket, outcome)
		return nil
	}, func(s *breakerState) any {
		s.report(pass.number, outcome)
		return nil
	})
}

// Set tries to move the breaker.
func (b *Breaker) Set(state breaker.State) {
	b.do("Set", state, func() any { return b.breaker.Set(state) == nil }, func(s *breakerState) any { return s.set(state) })
}

// State reads the state.
func (b *Breaker) State() {
	b.do("State", "", func() any { return b.breaker.State() }, func(s *breakerState) any { return s.state })
}

func (b *Breaker) do(name string, argument any, actual func() any, model func(*breakerState) any) {
	b.record(func() call[breakerState] { return breakerCall{name, argument, actual(), b.now(), model} })
}

type breakerCall struct {
	name             string
	argument, result any
	at               time.Time
	model            func(*breakerState) any
}

func (c breakerCall) String() string {
	return fmt.Sprintf("%s(%v) = %v at %s", c.name, c.argument, c.result, c.at.Format("04:05.000"))
}

func (c breakerCall) apply(s breakerState) (breakerState, bool) {
	s.passTime(c.at.UnixNano())
	ok := c.model(&s) == c.result
	return s, ok
}
