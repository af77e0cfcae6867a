package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/wm"
)

// A circuit ties the breaker to the pool. The gate mirrors the breaker's state,
// so a closed breaker costs the hot path nothing of its own.
type circuit struct {
	breaker *breaker.Breaker
	state   wm.CircuitState // as last acted on
	cause   error           // what opened it
	movedAt uint64          // in Pool.sequence
}

var errOpenedByHand = errors.New("opened by SetCircuitBreaker")

func (p *Pool[T]) initCircuit() (err error) {
	if p.circuit.breaker, err = breaker.New(p.cfg.Breaker); err != nil {
		return fmt.Errorf("pool: Breaker: %w", err)
	}
	return nil
}

// CircuitBreakerState returns the breaker's state.
func (p *Pool[T]) CircuitBreakerState(ctx context.Context) (wm.CircuitState, error) {
	if err := p.enter(ctx); err != nil {
		return wm.CircuitClosed, err
	}
	defer p.unlock()
	p.syncCircuit(nil)
	return p.circuit.state, nil
}

// SetCircuitBreaker moves the breaker along a legal edge: closed to open, open
// to half-open, or half-open to either. Opened this way, it stays open until moved.
func (p *Pool[T]) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.unlock()
	return p.setCircuit(state, errOpenedByHand)
}

// setCircuit needs p.mu, as does all below.
func (p *Pool[T]) setCircuit(state wm.CircuitState, cause error) error {
	p.syncCircuit(nil)
	if err := p.circuit.breaker.Set(state); err != nil {
		return err
	}
	p.syncCircuit(cause)
	if state == wm.CircuitOpen {
		p.circuit.cause = cause // also if it was open already: it is now theirs to move
	}
	return nil
}

// syncCircuit acts on a move of the breaker. If it opened, cause is why.
func (p *Pool[T]) syncCircuit(cause error) {
	c := &p.circuit
	state := c.breaker.State()
	if state == c.state {
		return
	}
	from := c.state
	c.state, c.movedAt = state, p.next()
	p.gate.set(tripped, state != wm.CircuitClosed)
	p.gate.set(ailing, false)
	for _, s := range p.slots {
		s.update(func(w word) word { return w | outdated })
	}
	event := wm.Event{Kind: wm.EventBreaker, State: state, Reason: fmt.Sprintf("the breaker went from %v to %v", from, state)}
	if state == wm.CircuitOpen {
		c.cause, event.Err = cause, cause
		p.totals.Refused += p.dismissAll(p.refusal(ErrCircuitOpen, cause), nil)
	}
	p.emit(event)
}

func (p *Pool[T]) admitLocked(c *call) error {
	if p.gate.has(closed) {
		return p.refusal(ErrClosed, nil)
	}
	if !p.gate.has(tripped) {
		return nil
	}
	p.syncCircuit(nil)
	if c.probing && p.circuit.state == wm.CircuitHalfOpen {
		return nil
	}
	if c.ticket, c.probing = p.circuit.breaker.Allow(); !c.probing {
		p.totals.Refused++
		return p.refusal(ErrCircuitOpen, p.circuit.cause)
	}
	p.syncCircuit(nil) // it may have turned half-open just now
	return nil
}

// reportLoan tells the breaker how the loan that was just seized went.
func (p *Pool[T]) reportLoan(s *slot[T], outcome breaker.Outcome, cause error) {
	switch w := s.load(); {
	case s.probeOf == w.generation():
		p.circuit.breaker.Report(s.probe, outcome)
		p.syncCircuit(cause)
	case w&outdated != 0 || outcome == breaker.Ignored:
	case outcome == breaker.Failure || p.gate.has(ailing):
		p.reportClosed(outcome, cause)
	}
}

// reportDial counts a failed dial, if callers wait and there is no connection for them to wait for.
func (p *Pool[T]) reportDial(d *dial[T], cause error) {
	if p.queue.length == 0 || p.open.Load() > 0 || d.sequence < p.circuit.movedAt {
		return
	}
	if p.circuit.state != wm.CircuitHalfOpen {
		p.reportClosed(breaker.Failure, cause)
		return
	}
	for w := range p.queue.all {
		if w.probing {
			p.circuit.breaker.Report(w.ticket, breaker.Failure)
		}
	}
	p.syncCircuit(cause)
}

func (p *Pool[T]) reportClosed(outcome breaker.Outcome, cause error) {
	if p.cfg.DisableBreaker || p.circuit.state != wm.CircuitClosed {
		return
	}
	ticket, _ := p.circuit.breaker.Allow()
	p.circuit.breaker.Report(ticket, outcome)
	p.gate.set(ailing, outcome == breaker.Failure)
	p.syncCircuit(cause)
}
