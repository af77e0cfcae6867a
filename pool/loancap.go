package pool

import (
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// Normally the limit bounds the loans by bounding the connections, so the hot path counts nothing.
// This file bounds the loans themselves: for a limit that is below the number of open connections,
// and for Low callers.

// takeWithinCap is Take for a pool that keeps more connections than it may lend. It takes
// no lock unless it loses a race. It finds nothing while others wait, since the holder of p.mu
// may be lending what is left under the cap.
func (p *Pool[T]) takeWithinCap() (*idle.Slot[slotData[T]], idle.Word) {
	most := int(p.gauges.limit.Load())
	if p.gate.has(queued|spinning) || p.slots.Active() >= most {
		return nil, 0
	}
	// The loan is counted before the second look, so of two callers that race for the last one, one sees the other.
	s, loan := p.slots.Take()
	if s != nil && (p.slots.Active() > most || p.gate.has(queued|spinning)) {
		p.counters.unlent.Add(1)
		p.returnUnlent(newLease(s, loan))
		return nil, 0
	}
	return s, loan
}

// nextWaiter returns the waiter who gets the next loan, or nil if none may have one. The
// slot is the one that would be lent, if the caller holds it already. It needs p.mu.
func (p *Pool[T]) nextWaiter(held *idle.Slot[slotData[T]], now clock.Instant) *waitq.Waiter[Lease[T]] {
	if p.queue.Len() == 0 {
		return nil
	}
	if p.gate.has(capped) {
		if all, _ := countLoans(&p.slots, held); all >= p.limit {
			return nil
		}
	}
	return p.queue.Next(now, func(overdue bool) bool {
		_, highMark := p.cfg.Controller.Marks()
		most := max(1, p.limit-max(1, int(float64(p.limit)*(100-highMark)/100)))
		// Others could keep the pool at the mark for ever, so their loans do not hold up an overdue turn.
		all, low := countLoans(&p.slots, held)
		return all < most || overdue && low < most
	})
}

// countLoans returns how many connections other than one are in use, and how many of them
// by Low callers. Set.Active is quicker, but a reader elsewhere can make it too high, and a
// waiter would then sleep for nothing. It needs Pool.mu.
func countLoans[T any](slots *idle.Set[slotData[T]], except *idle.Slot[slotData[T]]) (all, low int) {
	for _, s := range slots.Slots() {
		if w := s.Load(); w.InUse() && s != except {
			all++
			if loan, ok := s.Data.conn.queuedLoan.get(w); ok && loan.Priority == waitq.Low {
				low++
			}
		}
	}
	return all, low
}
