package pool

import (
	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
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
	heldFor, timed := l.endTiming()
	switch {
	case p.cfg.AfterRelease != nil && !isMarkedForClose(s):
		p.returning.add(s)
	case !p.idleWithoutLock(s):
		p.mu.Lock()
		handOff := p.giveBack(s)
		p.mu.Unlock()
		handOff.Await()
	}
	if timed {
		p.observers.released(heldFor)
	}
}

// idleWithoutLock makes a held connection idle, unless the gate or a mark on the slot calls for giveBack.
func (p *Pool[T]) idleWithoutLock(s *idle.Slot[slotData[T]]) bool {
	if p.cfg.ShouldPing != nil {
		s.Data.released = p.clock.Now()
	} else if s.Has(idle.Dated) {
		s.Data.lastAlive = p.clock.Now()
	}
	if p.gate.stopsRelease(s.Load(), lockedRelease) || !s.MakeIdle() {
		return false
	}
	p.publish(s)
	return true
}

// giveBack returns a held connection that works, and leaves the pool balanced. It needs p.mu.
func (p *Pool[T]) giveBack(s *idle.Slot[slotData[T]]) (handOff waitq.HandOff) {
	now := p.clock.Now()
	s.Data.lastAlive = now
	p.reportLoan(s, breaker.Success, nil, now)
	// A queue with a low bound lets callers in for the connections inside AfterRelease, and they must not lose those.
	promised := p.cfg.AfterRelease != nil && p.cfg.MaxWaiters != 0 && p.cfg.MaxWaiters < p.cfg.MaxCapacity
	if p.queue.NoteRelease(now) && !promised && p.excess() <= 0 && s.MakeIdle() {
		p.slots.Put(s)
		p.queue.StartSpinner()
		p.loanCap.flagQueue()
		return handOff
	}
	handOff = p.place(s, now, true)
	p.balance(now)
	return handOff
}

// place sends a held connection where it is needed: to be closed, to a waiter, or to be
// idle. One that was just released goes first in line for reuse. It needs p.mu.
func (p *Pool[T]) place(s *idle.Slot[slotData[T]], now clock.Instant, justReleased bool) (handOff waitq.HandOff) {
	// Only the holder of p.mu marks slots, so the mark cannot appear after this.
	if isMarkedForClose(s) || p.excess() > 0 {
		p.closeConn(s, closeSurplus)
		return handOff
	}
	if w := p.loanCap.nextWaiter(s, now); w != nil {
		return p.grant(w, s, p.slots.Lend(s), now)
	}
	s.MakeIdle()
	if justReleased {
		p.slots.Put(s)
	} else {
		p.slots.Push(s)
		p.slots.NoteIdle()
	}
	return handOff
}

// runAfterRelease runs the hook on a held connection, off the releaser's goroutine.
func (p *Pool[T]) runAfterRelease(s *idle.Slot[slotData[T]]) {
	keep := false
	p.events.guard("AfterRelease", func() { keep = p.cfg.AfterRelease(s.Data.value) }, func(error) {
		if !keep {
			p.discard(s, closeDiscarded, nil)
		}
		if keep && !p.idleWithoutLock(s) {
			p.mu.Lock()
			p.returning.count.Add(-1)
			p.giveBack(s)
		} else {
			// A waiter raises the gate's flag before it counts on this connection: see publish.
			if p.returning.count.Add(-1); !p.gate.has(queued) {
				return
			}
			p.mu.Lock()
			p.balance(p.clock.Now())
		}
		defer p.mu.Unlock()
		// A caller who was let in for this connection may have lost it to another.
		for p.rejectOverflow(p.limit - p.slots.Open()) {
			p.balance(p.clock.Now())
		}
	})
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
		// A borrower that closes its connection makes the peer hang up, and that is no fault.
		if conn := s.Data.conn; conn.closeReason == closeBroken {
			conn.closeReason = reason
		}
	}
	p.closeConn(s, reason)
}

// reportLoan tells the queue and the breaker how a loan went that has just ended. It needs p.mu.
func (p *Pool[T]) reportLoan(s *idle.Slot[slotData[T]], outcome breaker.Outcome, cause error, now clock.Instant) {
	w := s.Load()
	if loan, ok := s.Data.conn.queuedLoan.get(w); ok {
		p.queue.EndLoan(loan, outcome != breaker.Success, p.dials.AverageTime(), now)
	} else if w&idle.Bounded == 0 { // Low is not passed over by a loan to Low.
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
