package pool

import (
	"runtime"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// This file decides where a connection goes when its loan ends.

// publish makes a slot findable that its borrower has just made idle.
//
// It reads the gate last, and a waiter raises the gate's flag before its own last search.
// So either the waiter finds the slot, or this finds the waiter. With the gate read
// first, both could miss, and the waiter would sleep beside an idle connection.
func (p *Pool[T]) publish(s *idle.Slot[slotData[T]]) {
	if last := p.slots.Last(); last != s && (last != nil || p.slots.LastHere() != s) {
		p.slots.Put(s)
	}
	if p.gate.has(queued | surplus) {
		p.rebalance()
	}
}

// releaseSlow takes over from Release.
func (p *Pool[T]) releaseSlow(l Lease[T]) {
	s := l.slot
	if !s.EndLoan(l.word) {
		return
	}
	heldFor, timed := l.heldFor()
	if p.cfg.AfterRelease != nil && !isMarkedForClose(s) {
		p.runAfterRelease(s)
	} else if p.giveBack(s) {
		// The waiter is next in line on this processor. Unless it runs now, its
		// connection lies unused for as long as the releaser computes.
		runtime.Gosched()
	}
	if timed {
		p.observers.released(heldFor)
	}
}

// giveBack returns a held connection that works, and reports whether a waiter has it now.
// It takes the lock only if the gate or a mark on the slot calls for that.
func (p *Pool[T]) giveBack(s *idle.Slot[slotData[T]]) (handedOver bool) {
	if p.cfg.ShouldPing != nil {
		s.Data.released = p.clock.Now()
	} else if s.Has(idle.LongLoan) {
		s.Data.lastAlive = p.clock.Now()
	}
	if !p.gate.stopsRelease(s.Load(), lockedRelease) && s.MakeIdle() {
		p.publish(s)
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	s.Data.lastAlive = now
	p.reportLoan(s, breaker.Success, nil, now)
	if p.queue.NoteRelease(now) && p.excess() <= 0 && s.MakeIdle() {
		p.slots.Put(s)
		p.queue.StartSpinner()
		p.gate.flagQueue(p.queue.Len(), p.queue.HasSpinner())
		return false
	}
	handedOver = p.place(s, now, true)
	p.balance(now)
	return handedOver
}

// place sends a held connection where it is needed: to be closed, to a waiter, or to be
// idle. One that was just released goes first in line for reuse. place reports whether
// a waiter got it. It needs p.mu.
func (p *Pool[T]) place(s *idle.Slot[slotData[T]], now clock.Instant, justReleased bool) (handedOver bool) {
	// Only the holder of p.mu marks slots, so the mark cannot appear after this.
	if isMarkedForClose(s) || p.excess() > 0 {
		p.closeConn(s, closeSurplus)
		return false
	}
	if w := p.nextWaiter(s, now); w != nil {
		p.grant(w, s, p.slots.Lend(s), now)
		return true
	}
	s.MakeIdle()
	if justReleased {
		p.slots.Put(s)
	} else {
		p.slots.Push(s)
		p.slots.NoteIdle()
	}
	return false
}

// runAfterRelease runs the hook on a held connection, off the releaser's goroutine.
func (p *Pool[T]) runAfterRelease(s *idle.Slot[slotData[T]]) {
	p.mu.Lock()
	p.returning++
	p.mu.Unlock()
	go func() {
		keep := false
		p.events.guard("AfterRelease", func() { keep = p.cfg.AfterRelease(s.Data.value) }, func(error) {
			if keep {
				p.giveBack(s)
			} else {
				p.discard(s, closeDiscarded, nil)
			}
			p.mu.Lock()
			defer p.balanceAndUnlock()
			p.returning--
			// A caller who was let in for this connection may have lost it to another.
			p.serveQueue(p.clock.Now())
			for p.rejectOverflow(p.limit - p.slots.Open()) {
			}
		})
	}()
}

// discard ends the connection of a loan that has just ended.
func (p *Pool[T]) discard(s *idle.Slot[slotData[T]], reason closeReason, cause error) {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	now := p.clock.Now()
	p.counters.discarded.Add(1)
	if reason == closeBroken {
		p.reportLoan(s, breaker.Failure, cause, now)
		p.recheckIdle(now)
	} else {
		p.reportLoan(s, breaker.Ignored, nil, now)
	}
	p.closeConn(s, reason)
}

// reportLoan tells the queue and the breaker how a loan went that has just ended. It needs p.mu.
func (p *Pool[T]) reportLoan(s *idle.Slot[slotData[T]], outcome breaker.Outcome, cause error, now clock.Instant) {
	w := s.Load()
	if loan, ok := s.Data.conn.queuedLoan.get(w); ok {
		p.queue.EndLoan(loan, outcome != breaker.Success, now)
	} else {
		p.queue.NoteDirectLoan()
	}
	if pass, ok := s.Data.probe.get(w); ok {
		p.circuit.ReportProbe(pass, outcome, cause)
	} else if w&idle.StaleOutcome == 0 {
		p.circuit.Report(outcome, cause)
	}
}

// closeUnlent closes a connection that its caller never got to see. The breaker is not
// told, so a call that is a probe stays one for its next try.
func (p *Pool[T]) closeUnlent(l Lease[T], reason closeReason) {
	l.slot.EndLoan(l.word)
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if reason == closeExpired {
		p.counters.unlent.Add(1)
	}
	p.closeConn(l.slot, reason)
}

// returnUnlent takes back a sound connection that its caller never got to see.
func (p *Pool[T]) returnUnlent(l Lease[T]) {
	l.slot.EndLoan(l.word)
	p.mu.Lock()
	defer p.balanceAndUnlock()
	p.place(l.slot, p.clock.Now(), true)
}
