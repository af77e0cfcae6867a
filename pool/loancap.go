package pool

import (
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
)

// A loanCap bounds the loans of a pool: for a limit that is below the number of open connections,
// and for Low callers. Otherwise the limit does that by bounding the connections, which is why the
// hot path counts nothing.
type loanCap[T any] struct {
	*gauges[T]
	gate     *gate
	highMark float64 // in percent
}

// take is Set.Take within the limit, and needs no lock. It finds nothing while others wait, since
// the holder of Pool.mu may be lending what is left. A loan that is not allowed must be given back.
func (c *loanCap[T]) take() (s *idle.Slot[slotData[T]], loan idle.Word, allowed bool) {
	if !c.gate.has(capped) {
		s, loan = c.slots.Take()
		return s, loan, true
	}
	most := int(c.limit.Load())
	if c.gate.has(queued|spinning) || c.slots.Active() >= most {
		return nil, 0, true
	}
	// The loan is counted before the second look, so of two callers that race for the last one, one sees the other.
	// That look reads the gate first. Otherwise a waiter could be served between the two reads, and show in neither.
	s, loan = c.slots.Take()
	return s, loan, s == nil || !c.gate.has(queued|spinning) && c.slots.Active() <= most
}

// takeLow lends a Low caller the connection that was released last, if that is sure to stay
// within the high mark. It needs no lock. If it finds nothing, the queue decides.
func (c *loanCap[T]) takeLow() (*idle.Slot[slotData[T]], idle.Word) {
	if c.gate.has(lowQueues | capped) { // A try that fails would set off the alert of allows.
		return nil, 0
	}
	return c.slots.ReuseWithin(func() int {
		if c.gate.has(lowQueues | capped) {
			return 0
		}
		return c.lowMost()
	})
}

// flagQueue brings the gate up to date with the queue. It needs Pool.mu.
func (c *loanCap[T]) flagQueue() {
	c.gate.flagQueue(c.queue.Len(), c.queue.TotalsOf(waitq.Low).Waiting, c.queue.HasSpinner())
}

// nextWaiter returns the waiter who gets the next loan, or nil if none may have one. The
// slot is the one that would be lent, if the caller holds it already. It needs Pool.mu.
func (c *loanCap[T]) nextWaiter(held *idle.Slot[slotData[T]], now clock.Instant) *waitq.Waiter[Lease[T]] {
	c.slots.AlertOnFall(false)
	if c.queue.Len() == 0 {
		return nil
	}
	limit := int(c.limit.Load())
	if c.gate.has(capped) && !c.allows(held, func(all, _ int) bool { return all < limit }) {
		return nil
	}
	return c.queue.Next(now, func(overdue bool) bool {
		// The flag stays up until the loan is made, or takeLow could use the same room under the mark.
		c.gate.set(lowQueues, true)
		most := c.lowMost()
		// Others could keep the pool at the mark for ever, so their loans do not hold up an overdue turn.
		return c.allows(held, func(all, low int) bool { return all < most || overdue && low < most })
	})
}

// allows reports whether there is room, by the loans in all and those to Low callers. If there is none,
// the pool is balanced again once either number falls, so nobody sleeps because of one that was out of date.
func (c *loanCap[T]) allows(held *idle.Slot[slotData[T]], hasRoom func(all, low int) bool) bool {
	// A held slot that nobody gets becomes idle, and the pool then asks again.
	if room := hasRoom(c.slots.Loans(held)); room || held != nil {
		return room
	}
	c.slots.AlertOnFall(true)
	return hasRoom(c.slots.Loans(nil))
}

// lowMost returns the number of loans at which Low callers stop.
func (c *loanCap[T]) lowMost() int {
	limit := int(c.limit.Load())
	return max(1, limit-max(1, int(float64(limit)*(100-c.highMark)/100)))
}

// demand returns how many waiters could be served if there were more connections. That leaves out
// Low waiters beyond the high mark. Once the mark is reached, ready is how many connections to
// have open so that others find one free, and until then zero. It needs Pool.mu.
func (c *loanCap[T]) demand() (waiters, ready int) {
	low := c.queue.TotalsOf(waitq.Low).Waiting
	if low == 0 {
		return c.queue.Len(), 0
	}
	most, all := c.lowMost(), 0
	c.allows(nil, func(loans, _ int) bool {
		all = loans
		return all+low <= most
	})
	if room := most - all; room > 0 {
		return c.queue.Len() - max(0, low-room), 0
	}
	return c.queue.Len() - low, all + low
}
