package pool

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/breaker"
)

// A waiter is a call in the queue. Grant, failure and cancellation each take it
// off the queue under Pool.mu, so exactly one of them happens.
type waiter[T any] struct {
	older, newer *waiter[T]
	line         *line[T] // nil once off the queue

	ctx      context.Context
	ticket   breaker.Ticket
	probing  bool
	sequence uint64
	arrived  instant
	trial    bool    // see holds
	deadline instant // of the caller's work, not of its wait

	lease   Lease[T]
	err     error
	settled atomic.Bool // publishes lease and err
	scout   atomic.Bool

	// A waiter is reused, so wake may also come from its last life.
	wake    signal
	timeout timer
}

// wait queues c until it has a connection or must fail.
func (p *Pool[T]) wait(c *call) (Lease[T], error) {
	if err := c.ctx.Err(); err != nil {
		return Lease[T]{}, p.interrupted(err)
	}
	w, _ := p.waiters.Get().(*waiter[T])
	if w == nil {
		w = &waiter[T]{wake: newSignal()}
	}
	w.ctx, w.deadline, w.trial = c.ctx, p.deadlineOf(c), false
	now := p.enqueue(c, w)
	if !w.settled.Load() {
		p.sleep(w, now, p.giveUpAt(c))
	}
	lease, err := w.lease, w.err
	w.ctx, w.lease, w.err = nil, Lease[T]{}, nil
	w.settled.Store(false)
	p.waiters.Put(w)
	return lease, err
}

func (p *Pool[T]) enqueue(c *call, w *waiter[T]) instant {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.now()
	again := c.arrived != 0
	c.arrived = cmp.Or(c.arrived, now)
	if err := p.admitLocked(c); err != nil {
		w.settle(err)
		return now
	}
	w.ticket, w.probing = c.ticket, c.probing
	w.sequence, w.arrived = p.next(), c.arrived
	p.queue.add(w, now, again)
	p.balance(now)
	// Judged after balance, so that nobody is turned away beside a free connection or slot.
	if w.line != nil && !again && p.queueOverflows(p.unopened()) {
		p.reject(w)
		p.balance(now)
	}
	p.peaks.waiting = max(p.peaks.waiting, p.queue.length)
	return now
}

// queueOverflows leaves out the callers for whom a connection can be opened, or is on its way back.
func (p *Pool[T]) queueOverflows(openable int) bool {
	return p.cfg.MaxWaiters != 0 && p.queue.length > max(p.cfg.MaxWaiters, openable+p.returning+p.upkeep.checking)
}

func (p *Pool[T]) unopened() int { return max(0, p.limit-int(p.open.Load())) }

// trimQueue turns away those who were let in for a connection that has not come.
func (p *Pool[T]) trimQueue(openable int) {
	for w := range p.queue.all {
		if !p.queueOverflows(openable) {
			return
		}
		p.reject(w)
	}
}

func (p *Pool[T]) reject(w *waiter[T]) {
	p.totals.Rejected++
	p.dismiss(w, p.refusal(ErrQueueFull, p.obstacle()))
}

// obstacle returns what keeps the pool from opening a connection, other than its own limit.
func (p *Pool[T]) obstacle() error { return cmp.Or(p.dialer.lastErr, p.share.obstacle()) }

func (p *Pool[T]) sleep(w *waiter[T], now, giveUpAt instant) {
	if giveUpAt != never {
		if w.timeout == nil {
			w.timeout = afterFunc(giveUpAt-now, w.wake.notify)
		} else {
			w.timeout.Reset(giveUpAt - now)
		}
		defer w.timeout.Stop()
	}
	for done := w.ctx.Done(); ; {
		notified := w.wake.wait(done)
		switch {
		case w.settled.Load():
		case !notified:
			p.abandon(w, w.ctx.Err())
		case giveUpAt != never && p.clock.now() >= giveUpAt:
			p.abandon(w, context.DeadlineExceeded)
		case w.scout.Load():
			p.scoutFor(w)
		}
		if w.settled.Load() {
			return
		}
	}
}

// abandon takes w off the queue, unless it has been served: then its caller
// gets the connection after all, and so none is lost.
func (p *Pool[T]) abandon(w *waiter[T], cause error) {
	p.mu.Lock()
	defer p.unlock()
	if w.line == nil {
		return
	}
	if w.line == &p.queue.late {
		p.totals.Shed++
	}
	p.queue.remove(w)
	w.settle(p.interruption(cause))
}

func (w *waiter[T]) settle(err error) {
	w.err = err
	w.settled.Store(true)
}

// dismiss ends w's wait. Once w is settled its caller may reuse it, so only the
// signal may be touched after that. p.mu is held.
func (p *Pool[T]) dismiss(w *waiter[T], err error) {
	p.queue.remove(w)
	w.settle(err)
	w.wake.notify()
}

// dismissAll fails the waiters that match.
func (p *Pool[T]) dismissAll(err error, match func(*waiter[T]) bool) (n int64) {
	for w := range p.queue.all {
		if match == nil || match(w) {
			p.dismiss(w, err)
			n++
		}
	}
	return n
}

// grant gives w the loan that was just made of s.
func (p *Pool[T]) grant(w *waiter[T], s *slot[T], loan word, now instant) {
	s.stint = stint{loan.generation(), w.arrived, now, w.deadline, w.trial}
	p.queue.lastGrant = now
	p.totals.Waits++
	p.totals.WaitTime += now - w.arrived
	w.lease = Lease[T]{s, loan, s.value}
	p.dismiss(w, nil)
}

// serveQueue gives the idle connections to the waiters, and keeps the gate true to the queue.
func (p *Pool[T]) serveQueue(now instant) {
	for p.flagQueue(); p.queue.length > 0; p.flagQueue() {
		s, loan := p.takeSound()
		if s == nil {
			return
		}
		p.queue.noteServed(now)
		p.grant(p.queue.pick(now), s, loan, now)
	}
}

func (p *Pool[T]) flagQueue() {
	var flag gate
	if p.queue.scout != nil {
		flag = scouted
	} else if p.queue.length > 0 {
		flag = queued
	}
	p.gate.move(queued|scouted, flag)
}

func (p *Pool[T]) deadlineOf(c *call) instant {
	if deadline, ok := c.ctx.Deadline(); ok {
		return p.clock.instantOf(deadline)
	}
	return never
}

func (p *Pool[T]) giveUpAt(c *call) instant {
	if p.cfg.AcquireTimeout == 0 {
		return never
	}
	return after(c.arrived, p.cfg.AcquireTimeout)
}
