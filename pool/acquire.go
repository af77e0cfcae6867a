package pool

import (
	"context"

	"github.com/tidemark-pool/tidemark/breaker"
)

// Acquire lends a connection: an idle one, or else whichever comes first of a
// released one and a new one. With one idle it takes no lock and allocates
// nothing; a caller that has to wait does take a lock.
//
// It fails if ctx is done, even with connections idle. A cancellation is
// returned as it is; the pool's own errors are of type [*Error].
func (p *Pool[T]) Acquire(ctx context.Context) (Lease[T], error) {
	g := p.gate.load()
	if g&acquireDetour != 0 || ctx.Err() != nil {
		return p.acquireSlow(call{ctx: ctx}, Lease[T]{})
	}
	s := p.hintFor(g).Load()
	var w word
	if s != nil {
		w = s.load()
	}
	if w&(ownerMask|counted) == idle|counted && s.swap(w, w.loaned()) {
		w = w.loaned()
	} else if s, w = p.takeIdle(); s == nil {
		return p.acquireSlow(call{ctx: ctx}, Lease[T]{})
	}
	if w&doomed != 0 || p.pingAfter != 0 && !p.heardLately(s) {
		return p.acquireSlow(call{ctx: ctx}, Lease[T]{s, w, s.value})
	}
	return Lease[T]{s, w, s.value}, nil
}

// TryAcquire is Acquire for a caller that must not queue. It fails with
// [ErrNoneIdle] where Acquire would wait, and starts no dial. It still runs the
// ping and Prepare.
func (p *Pool[T]) TryAcquire(ctx context.Context) (Lease[T], error) {
	return p.acquireSlow(call{ctx: ctx, noWait: true}, Lease[T]{})
}

// A call is one Acquire that left the hot path.
type call struct {
	ctx     context.Context
	ticket  breaker.Ticket
	probing bool    // ticket is a half-open breaker's
	noWait  bool    // it is a TryAcquire
	arrived instant // when it first had to wait; zero until then
}

// acquireSlow takes over from Acquire, with the lease that it took, if any.
func (p *Pool[T]) acquireSlow(c call, l Lease[T]) (Lease[T], error) {
	if l.slot == nil {
		if err := p.admit(&c); err != nil {
			return Lease[T]{}, err
		}
	}
	for rejected := 0; ; l.slot = nil {
		var err error
		if l.slot == nil {
			l, err = p.obtain(&c)
		}
		outcome := failed
		if err == nil {
			outcome, err = p.vet(&c, l)
		}
		if outcome == unfit {
			if rejected++; rejected > p.cfg.MaxCapacity {
				outcome, err = failed, p.refuse(errAllUnfit, err)
			}
		}
		switch outcome {
		case fit:
			if p.cfg.LeakThreshold > 0 {
				l.slot.trace.Store(newTrace(l.word, l.slot.heard))
			}
			return l, nil
		case failed:
			if c.probing {
				p.circuit.breaker.Report(c.ticket, breaker.Ignored)
			}
			return Lease[T]{}, err
		case unfit, expired:
		}
	}
}

// admit turns away a call that may not have a connection at all.
func (p *Pool[T]) admit(c *call) error {
	if err := c.ctx.Err(); err != nil {
		return p.interrupted(err)
	}
	if !p.gate.has(closed | tripped) {
		return nil
	}
	p.mu.Lock()
	defer p.unlock()
	return p.admitLocked(c)
}

// obtain finds a connection that has yet to be vetted.
func (p *Pool[T]) obtain(c *call) (Lease[T], error) {
	var start instant
	if p.gate.set(sampling, false) {
		start = p.clock.now()
	}
	s, w := p.takeIdle()
	if start != 0 {
		p.cost.each.Store(p.clock.now() - start)
	}
	if s == nil && c.noWait {
		return Lease[T]{}, ErrNoneIdle
	}
	if s == nil {
		return p.wait(c)
	}
	return Lease[T]{s, w, s.value}, nil
}
