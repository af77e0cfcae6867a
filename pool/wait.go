package pool

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file lets callers in, queues those who find nothing idle, and serves them.
// Package waitq decides the order.

// admit turns away a call that may not have a connection at all. An open breaker
// refuses without the lock, since it may have to refuse every call of a busy service.
func (p *Pool[T]) admit(c *call) error {
	if err := c.ctx.Err(); err != nil {
		return p.interrupted(err)
	}
	if !p.gate.has(closed | tripped) {
		return nil
	}
	if state, synced, cause := p.circuit.Current(); state == wm.CircuitOpen && synced && !p.gate.has(closed) {
		p.counters.refused.Add(1)
		return p.gauges.newError(ErrCircuitOpen, cause)
	}
	p.mu.Lock()
	defer p.balanceAndUnlock()
	return p.admitLocked(c)
}

func (p *Pool[T]) admitLocked(c *call) error {
	if p.gate.has(closed) {
		return p.gauges.newError(ErrClosed, nil)
	}
	if !p.gate.has(tripped) {
		return nil
	}
	if admitted, cause := p.circuit.Admit(&c.pass); !admitted {
		p.counters.refused.Add(1)
		return p.gauges.newError(ErrCircuitOpen, cause)
	}
	return nil
}

// wait queues c until it has a connection or must fail.
func (p *Pool[T]) wait(c *call) (Lease[T], error) {
	if err := c.ctx.Err(); err != nil {
		return Lease[T]{}, p.interrupted(err)
	}
	w, _ := p.env.waiters.Get().(*waitq.Waiter[Lease[T]])
	if w == nil {
		w = waitq.NewWaiter[Lease[T]]()
	}
	w.Caller = waitq.Caller{Ctx: c.ctx, Done: c.ctx.Done(), Deadline: p.clock.Deadline(c.ctx), Priority: c.priority, Member: c.member}
	w.Request = waitq.RequestOf(&w.Caller)
	now := p.enqueue(c, w)
	c.receipt.Confirm()
	for {
		switch w.Sleep(&p.clock, now) {
		case waitq.Finished:
			p.queue.EndHandOff(w, &p.clock)
			lease, err := w.Result()
			p.env.waiters.Put(w)
			if lease.slot == nil && err == nil { // It has joined a batch.
				p.observers.acquired(c.priority, c.member.Waited)
			}
			return lease, err
		case waitq.Canceled:
			p.leaveQueue(w, c.ctx.Err())
		case waitq.TimedOut:
			p.leaveQueue(w, context.DeadlineExceeded)
		case waitq.Spin:
			w.Spin(p.slots.MayHaveIdle)
			p.mu.Lock()
			now = p.clock.Now()
			p.queue.EndSpin(w, now)
			// After AfterRelease the releaser cannot take its own connection back, so a waiter that was
			// given just one would sleep again after one loan. It is left the other idle ones to go on with.
			if p.cfg.AfterRelease != nil && p.queue.MayBypass(now) && p.serveNext(now) && p.queue.Len() > 0 {
				p.queue.StartSpinner()
				p.loanCap.flagQueue()
			} else {
				p.balance(now)
			}
			p.mu.Unlock()
		}
	}
}

// enqueue adds w to the queue, or finishes it at once. It returns the time.
func (p *Pool[T]) enqueue(c *call, w *waitq.Waiter[Lease[T]]) clock.Instant {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	again := c.arrived != 0
	c.arrived = cmp.Or(c.arrived, now)
	c.startTimeout(now, p.cfg.AcquireTimeout)
	if err := p.admitLocked(c); err != nil {
		w.Finish(err)
		return now
	}
	w.Pass, w.Sequence, w.Arrived, w.GiveUpAt = c.pass, p.sequence.next(), c.arrived, c.giveUpAt
	p.queue.Add(w, now, again)
	if c.noWait {
		for p.serveNext(now) {
		}
		if w.Queued() {
			p.queue.Fail(w, ErrNoneIdle)
		}
	}
	p.balance(now)
	// This comes after balance, so that nobody is turned away beside a free connection or slot.
	// A caller that was let in once is not turned away later, except for one of higher priority or of a request that has begun.
	if w.Queued() && !again && p.rejectOverflow(p.limit-p.slots.Open()) {
		p.balance(now)
	}
	p.queue.Publish()
	return now
}

// rejectOverflow fails the waiter with the least claim if more wait than MaxWaiters allows, and
// reports whether it did. Callers for whom a connection can be opened, or is on its way back,
// are always allowed. It needs p.mu.
func (p *Pool[T]) rejectOverflow(openable int) bool {
	w := p.queue.Overflow(max(0, openable) + int(p.returning.count.Load()) + p.checks.running)
	if w != nil {
		p.counters.rejected++
		p.queue.Fail(w, p.gauges.newError(ErrQueueFull, cmp.Or(p.dials.Err(), p.share.Err())))
	}
	return w != nil
}

// leaveQueue ends the wait of a caller who gives up, unless it has been served meanwhile.
func (p *Pool[T]) leaveQueue(w *waitq.Waiter[Lease[T]], ctxErr error) {
	p.mu.Lock()
	now := p.clock.Now()
	left, shed := p.queue.Leave(w, now)
	p.balanceAndUnlock()
	if left {
		w.Finish(p.interrupted(ctxErr))
	}
	if shed {
		p.observers.shed(w.Priority, now-w.Arrived)
	}
}

// interrupted counts and explains a call that was cancelled or ran out of time.
func (p *Pool[T]) interrupted(ctxErr error) error {
	if !errors.Is(ctxErr, context.DeadlineExceeded) {
		p.counters.countCanceled()
		return ctxErr
	}
	p.counters.timeouts.Add(1)
	p.mu.Lock() // the error says what kept the pool from dialling
	defer p.mu.Unlock()
	return p.gauges.newError(ErrTimeout, cmp.Or(p.dials.Err(), p.share.Err()))
}

// serveNext gives an idle connection to a waiter, and reports whether it did. It raises the gate's flag
// before its search, so a release that the search misses sees the flag: see publish. It needs p.mu.
func (p *Pool[T]) serveNext(now clock.Instant) bool {
	p.loanCap.flagQueue()
	if p.queue.Len() == 0 || !p.slots.MayHaveIdle() {
		return false
	}
	w := p.loanCap.nextWaiter(nil, now)
	if w == nil {
		return false
	}
	s, loan := p.takeUnmarked()
	if s == nil {
		return false
	}
	p.queue.NoteReturn(now)
	p.grant(w, s, loan, now)
	return true
}

// takeUnmarked lends an idle connection, and closes any that it meets that is marked for closing. It needs p.mu.
func (p *Pool[T]) takeUnmarked() (*idle.Slot[slotData[T]], idle.Word) {
	for {
		s, loan := p.slots.Take()
		if loan&idle.MustClose == 0 {
			return s, loan
		}
		p.counters.unlent.Add(1)
		p.closeConn(s, closeExpired)
	}
}

// grant gives w the loan that was just made of s. It needs p.mu.
func (p *Pool[T]) grant(w *waitq.Waiter[Lease[T]], s *idle.Slot[slotData[T]], loan idle.Word, now clock.Instant) waitq.HandOff {
	if w.Priority == waitq.Low {
		loan = p.slots.Bound(s, loan)
	}
	record, handOff := p.queue.Grant(w, newLease(s, loan), now)
	s.Data.conn.queuedLoan.set(loan, record)
	return handOff
}
