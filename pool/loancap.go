package pool

import "github.com/tidemark-pool/tidemark/pool/internal/idle"

// Normally the limit bounds the loans by bounding the connections, so the hot path counts nothing.
// This file bounds the loans themselves, for a limit that is below the number of open connections.

// takeWithin is Take for a caller that may not bring the connections in use above most. It takes
// no lock unless it loses a race. It finds nothing while others wait, since the holder of p.mu
// may be lending what is left under the cap.
func (p *Pool[T]) takeWithin(most int) (*idle.Slot[slotData[T]], idle.Word) {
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

// capAllows reports whether the cap, if there is one, has room for a loan to a waiter. The
// slot is the one that would be lent, if the caller holds it already. It needs p.mu.
func (p *Pool[T]) capAllows(held *idle.Slot[slotData[T]]) bool {
	if !p.gate.has(capped) {
		return true
	}
	// Active is quicker, but a reader elsewhere can make it too high, and a waiter would then sleep for nothing.
	inUse, _ := p.slots.Census()
	if held != nil && held.Load().InUse() {
		inUse--
	}
	return inUse < p.limit
}
