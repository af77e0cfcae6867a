package breaker

import (
	"fmt"
	"sync/atomic"
)

// A Breaker is a circuit breaker, made by [New]. It is safe for concurrent use.
type Breaker struct {
	// phase is the one word that changes. Every method loads it, works out the phase that
	// follows, and publishes that with one compare-and-swap or starts again. A
	// phase's address is not reused while anyone holds it, so a swap that succeeds
	// proves that nothing happened in between.
	phase atomic.Pointer[phase]
	cfg   Config
}

// New returns a closed breaker, or an error that names the field at fault.
func New(cfg Config) (*Breaker, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	b := &Breaker{cfg: cfg}
	b.phase.Store(new(phase).enter(Closed))
	return b, nil
}

// State returns the present state. An open breaker turns half-open here if that is due.
func (b *Breaker) State() State { return b.current().state }

// Allow reports whether work may start, and if so returns the ticket for
// [Breaker.Report]. On a closed breaker it is one atomic load.
func (b *Breaker) Allow() (Ticket, bool) {
	if p := b.phase.Load(); p.state == Closed {
		return Ticket{generation: p.generation}, true
	}
	return b.allowProbe()
}

// allowProbe is the slow path of Allow, for a breaker that was not closed.
func (b *Breaker) allowProbe() (Ticket, bool) {
	for {
		p := b.current()
		if p.state == Closed {
			return Ticket{generation: p.generation}, true
		}
		if p.state == Open {
			return Ticket{}, false
		}
		next := p.admit(&b.cfg)
		if next == p {
			return Ticket{}, false
		}
		if b.move(p, next) {
			return Ticket{next.generation, next.lastProbe}, true
		}
	}
}

// Report records the outcome of the work that this breaker admitted with t, unless
// t is stale. A success on a closed breaker with no failure to forget writes nothing.
func (b *Breaker) Report(t Ticket, outcome Outcome) {
	for {
		if p := b.phase.Load(); b.move(p, p.report(&b.cfg, t, outcome)) {
			return
		}
	}
}

// Set moves the breaker from closed to open, from open to half-open, or from
// half-open to either. The present state is legal too, and anything else is an
// error. After Set(Open) the breaker stays open until the next Set, even if
// failures had opened it first.
func (b *Breaker) Set(state State) error {
	for {
		p := b.current()
		if !p.state.leadsTo(state) {
			return fmt.Errorf("breaker: cannot go from %v to %v", p.state, state)
		}
		if b.move(p, p.set(state)) {
			return nil
		}
	}
}

// current returns the phase in force, after the move that time alone makes.
func (b *Breaker) current() *phase {
	for {
		p := b.phase.Load()
		if !p.halfOpenDue(&b.cfg) {
			return p
		}
		if next := p.enter(HalfOpen); b.move(p, next) {
			return next
		}
	}
}

// move publishes the phase that follows from, and returns false if another call got in first.
func (b *Breaker) move(from, to *phase) bool {
	return from == to || b.phase.CompareAndSwap(from, to)
}
