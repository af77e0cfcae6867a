package pool

import (
	"context"
	"runtime"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// Acquire lends a connection: an idle one, or else whichever comes first of a
// released one and a new one. With one idle it takes no lock and allocates
// nothing; a caller that has to wait does take a lock. One of [Low] priority may too,
// though it can mostly reuse the connection released last without one.
//
// It fails if ctx is done, even with connections idle. A cancellation is
// returned as it is; the pool's own errors are of type [*Error].
func (p *Pool[T]) Acquire(ctx context.Context) (Lease[T], error) {
	if p.gate.has(slowAcquire) || ctx.Err() != nil || waitq.PriorityOf(ctx) == waitq.Low {
		return p.acquireSlow(call{ctx: ctx}, Lease[T]{})
	}
	// The connection released last is most likely still idle, and costs one swap.
	s := p.slots.Last()
	if s == nil {
		s = p.slots.LastHere()
	}
	var loan idle.Word
	if s != nil {
		loan = s.Reuse()
	}
	if loan == 0 {
		if s, loan = p.slots.Take(); s == nil {
			return p.acquireSlow(call{ctx: ctx}, Lease[T]{})
		}
	}
	if loan&idle.MustClose != 0 || p.gate.has(slowLoan) || p.pingAfter != 0 && !p.recentlyAlive(s) {
		return p.acquireSlow(call{ctx: ctx}, newLease(s, loan))
	}
	if p.gate.has(tracing) {
		// Each call on the stack takes time to unwind, even if skipped, so this is not left to a helper.
		t := newTrace(loan, p.clock.Now())
		t.depth = runtime.Callers(1, t.callers[:])
		s.Data.trace.Store(t)
	}
	return newLease(s, loan), nil
}

// TryAcquire is Acquire for a caller that must not queue. It fails with
// [ErrNoneIdle] where Acquire would wait, and starts no dial. It still runs the
// ping and Prepare.
func (p *Pool[T]) TryAcquire(ctx context.Context) (Lease[T], error) {
	return p.acquireSlow(call{ctx: ctx, noWait: true}, Lease[T]{})
}

// A call is one Acquire that left the hot path.
type call struct {
	ctx      context.Context
	pass     circuit.Pass
	member   *batch.Member // set if the call can join a batch
	receipt  batch.Receipt // set if a batch has sent the call back
	priority waitq.Priority
	noWait   bool          // it is a TryAcquire
	arrived  clock.Instant // when it first had to wait; zero until then
	giveUpAt clock.Instant // when it runs out of Config.AcquireTimeout; zero until it has to wait
}

// startTimeout starts Config.AcquireTimeout, unless it is running.
func (c *call) startTimeout(now clock.Instant, timeout time.Duration) {
	switch {
	case timeout == 0:
		c.giveUpAt = clock.Never
	case c.giveUpAt == 0:
		c.giveUpAt = clock.After(now, timeout)
	}
}

// acquireSlow takes over from Acquire, with the lease that it took, if any. It tries
// one connection after another until one passes validation. A call that joins a batch gets
// neither a lease nor an error.
func (p *Pool[T]) acquireSlow(c call, l Lease[T]) (Lease[T], error) {
	c.priority = waitq.PriorityOf(c.ctx)
	if l.slot == nil {
		if err := p.admit(&c); err != nil {
			return Lease[T]{}, err
		}
	}
	for rejections := 0; ; l.slot = nil {
		var err error
		if l.slot == nil {
			l, err = p.takeOrWait(&c)
		}
		result := failed
		if l.slot != nil {
			c.receipt.Confirm() // A ping must not hold up the batch that sent the call back.
			result, err = p.validate(&c, l)
		}
		if result == rejected {
			if rejections++; rejections > p.cfg.MaxCapacity {
				result, err = failed, p.gauges.newError(errAllRejected, err)
			}
		}
		switch result {
		case usable:
			if p.gate.has(sampling) {
				p.timeLoan(l)
			}
			if p.gate.has(tracing) {
				t := newTrace(l.word, p.clock.Now())
				t.depth = runtime.Callers(2, t.callers[:])
				l.slot.Data.trace.Store(t)
			}
			return l, nil
		case failed:
			p.circuit.Withdraw(c.pass)
			return Lease[T]{}, err
		case rejected, expired:
		}
	}
}

// takeOrWait finds a connection that has yet to be validated.
func (p *Pool[T]) takeOrWait(c *call) (Lease[T], error) {
	if c.priority == waitq.Low {
		if s, loan := p.loanCap.takeLow(); s != nil {
			return newLease(s, loan), nil
		}
		return p.wait(c)
	}
	var start clock.Instant
	if p.gate.has(sampling) {
		start = p.clock.Now()
	}
	s, loan, allowed := p.loanCap.take()
	if start != 0 {
		p.counters.promptTime.sample.Store(p.clock.Now() - start)
	}
	if !allowed {
		p.counters.unlent.Add(1)
		p.returnUnlent(newLease(s, loan))
	}
	switch {
	case s != nil && allowed:
		return newLease(s, loan), nil
	case c.noWait:
		return Lease[T]{}, ErrNoneIdle
	}
	return p.wait(c)
}
