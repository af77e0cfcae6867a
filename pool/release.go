package pool

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/breaker"
)

func (l Lease[T]) releaseSlow() {
	if !l.seize() {
		return
	}
	s, p := l.slot, l.slot.pool
	heldFor, timed := p.endLoan(s)
	if p.cfg.AfterRelease != nil && !s.isDoomed() {
		p.restore(s)
	} else if p.giveBack(s) {
		// The waiter is next in line on this processor. Unless it runs now, its
		// connection lies unused for as long as the releaser computes.
		yield()
	}
	if timed {
		p.observeRelease(heldFor)
	}
}

func (l Lease[T]) discard(cause error, reason closeReason) {
	if !l.seize() {
		return
	}
	s, p := l.slot, l.slot.pool
	heldFor, timed := p.endLoan(s)
	if reason == closeBroken && (errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded)) {
		reason = closeDiscarded // the caller's own deadline says nothing of the server
	}
	p.drop(s, reason, cause)
	if timed {
		p.observeRelease(heldFor)
	}
}

// drop ends the connection of a held slot.
func (p *Pool[T]) drop(s *slot[T], reason closeReason, cause error) {
	p.mu.Lock()
	defer p.unlock()
	now := p.clock.now()
	p.queue.noteHold(s, now)
	p.control.discarded++
	if reason == closeBroken {
		p.reportLoan(s, breaker.Failure, cause)
		p.doubt(now)
	} else {
		p.reportLoan(s, breaker.Ignored, nil)
	}
	p.retire(s, reason)
}

// giveBack returns a held connection that works, and says whether a waiter has it now.
func (p *Pool[T]) giveBack(s *slot[T]) (handedOver bool) {
	if p.cfg.ShouldPing != nil {
		s.released = p.clock.now()
	}
	if p.gate.has(fading) {
		p.gather()
	}
	if g := p.gate.load(); !g.diverts(s.load(), releaseLocks) && s.reopen() {
		p.publish(s, g)
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.now()
	s.heard = now
	p.reportLoan(s, breaker.Success, nil)
	p.queue.noteHold(s, now)
	if p.queue.noteRelease(now) && p.excess() <= 0 && s.reopen() {
		p.park(s, p.gate.load())
		p.sendScout()
		return false
	}
	handedOver = p.place(s, now, true)
	p.balance(now)
	return handedOver
}

// place sends a held connection where it is needed: to be closed, to a waiter,
// or to rest, in the hint if it is hot. It says whether a waiter got it. p.mu is held.
func (p *Pool[T]) place(s *slot[T], now instant, hot bool) bool {
	// Only p.mu's holder dooms, so the flag cannot change from here on.
	if s.isDoomed() || p.excess() > 0 {
		p.retire(s, closeSurplus)
		return false
	}
	if p.queue.length > 0 {
		p.grant(p.queue.pick(now), s, s.lend(), now)
		return true
	}
	s.reopen()
	if hot {
		p.park(s, p.gate.load())
	} else {
		p.shelve(s)
		p.noteIdle()
	}
	return false
}

// lend makes a loan of a held slot.
func (s *slot[T]) lend() word {
	from, to := s.update(word.loaned)
	s.pool.count(from)
	return to
}

// restore runs AfterRelease on a held connection, off the releaser's goroutine.
func (p *Pool[T]) restore(s *slot[T]) {
	p.mu.Lock()
	p.returning++
	p.mu.Unlock()
	spawn(func() {
		keep := false
		p.guard("AfterRelease", func() { keep = p.cfg.AfterRelease(s.value) }, func(error) {
			if keep {
				p.giveBack(s)
			} else {
				p.drop(s, closeDiscarded, nil)
			}
			p.mu.Lock()
			defer p.unlock()
			p.returning--
			p.serveQueue(p.clock.now())
			p.trimQueue(p.unopened())
		})
	})
}
