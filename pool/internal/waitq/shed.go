package waitq

import (
	"math"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Under overload, order of arrival serves each caller just before it gives up. The caller
// is then cut off in the middle of its request, which often costs the connection too, and
// nobody succeeds. So a class that is losing callers to the queue may give a caller's turn to
// another of its waiters:
//
//   - If the caller is too late, to the longest waiter who is not.
//   - If the class is overloaded, to its newest waiter. Those who are served then hardly wait.
//
// place.go keeps that from costing other classes anything. The numbers below are covered by
// the tables in shed_test.go, and were chosen with the workloads of bench/compare.
const (
	// A class is overloaded if this share of its arrivals does not finish.
	overloadShare = 0.15
	// Where holds are uneven, cutting off the few longest fails fewer callers than shedding
	// does, until the share is this large.
	unevenOverloadShare = 0.75
	// It must have missed a place within one part in this many of the time that its callers wait.
	missedWithin = 4
	// A class is alone if all others have less than one waiter in this many.
	aloneRatio = 8
)

// mayShed leaves out callers who wait for a second connection. The more time such a caller has
// left, the longer it blocks the first, and new ones could block them all.
func (h *history) mayShed(now clock.Instant) bool { return h.losing(now) && h.nesting == 0 }

// outlook returns what to expect of a loan that is made to a caller at the given time.
func (h *history) outlook(s span, at clock.Instant) outlook {
	if !h.cutOff {
		return h.holds.within(clock.Never)
	}
	return h.holds.within(h.end(s, at) - at)
}

// tooLate reports whether waiting has cost a caller over half its chance, and a new
// caller would make better use of the connection's time.
func (h *history) tooLate(s span, now clock.Instant) bool {
	if !h.mayShed(now) {
		return false
	}
	o, fresh := h.outlook(s, now), h.outlook(s, s.arrived)
	return o.chance < fresh.chance/2 && o.yield() < fresh.yield()
}

// overloaded reports whether a class should be served newest first.
//
// That fails everyone whom it buries, so failures alone must not keep it on: the class's places
// have to show that order of arrival fails too. Beside other classes its turns come in waves, which
// look like overload while they last. So there it must have been losing for as long as its callers wait.
func (h *history) overloaded(alone bool, now clock.Instant) bool {
	if !h.mayShed(now) || now-h.lastMissed > h.lostAfter/missedWithin || !alone && now-h.since < h.lostAfter {
		return false
	}
	// Chance alone moves a count by about its square root.
	excess := h.flow.arrived - h.flow.finished - math.Sqrt(h.flow.arrived)/2
	return excess > overloadShare*h.flow.arrived && (!h.cutOff || excess > unevenOverloadShare*h.flow.arrived || !h.holds.uneven())
}

// taker returns the waiter who should get the turn of a place. The class must have waiters,
// and its level has the given number.
func (c *class[L]) taker(p *place[L], inLevel int, now clock.Instant) *Waiter[L] {
	if c.losing(now) && c.outlook(p.span, now).chance < c.outlook(p.span, p.arrived).chance {
		c.lastMissed = now
	}
	timely := p.owner != nil && !c.tooLate(p.span, now)
	switch alone := (inLevel-c.waiting())*aloneRatio < inLevel; {
	case timely && c.outlasted(p.span, now): // It is not like those who fail.
		return p.owner
	case c.overloaded(alone, now):
		return c.last()
	case timely:
		return p.owner
	}
	return c.firstTimely(now)
}

// firstTimely returns the longest waiter who is not too late, or else the newest.
// Each waiter becomes late at most once, so this takes constant time on average.
func (c *class[L]) firstTimely(now clock.Instant) *Waiter[L] {
	if w := c.late.first(); w != nil && !c.tooLate(w.span(), now) {
		return w
	}
	for w := c.timely.first(); w != nil; w = c.timely.first() {
		if !c.tooLate(w.span(), now) {
			return w
		}
		w.inClass.unlink()
		c.late.push(&w.inClass, false)
	}
	return c.last()
}
