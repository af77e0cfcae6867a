package waitq

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// A class is overloaded if a new caller would spend more than this share of its patience in the queue.
	mostWait = 0.75
	// A caller is too late with less than this many times the usual time of a task left, unless that is enough
	// for the longest of the recent calls. With less margin, every slow statement would be cut off and cost its connection.
	leastTimeLeft = 2
	// A caller outlasts its class once it has waited this many times as long as those who left. In order of arrival
	// callers leave after about as long as the oldest has waited, so without a margin that order would never end.
	outlastFactor = 2
)

// A turn is a connection that has gone to a class.
type turn struct {
	// drawn is set if the class won it by lot, and rank is then that of the waiter who was drawn.
	drawn bool
	rank  int
}

// next returns the waiter who gets a turn of the class, which must have waiters.
func (c *class[L]) next(t turn, now clock.Instant) *Waiter[L] {
	oldest := c.oldest()
	if !c.losing(now) {
		return oldest
	}
	c.setLateAside(&c.begun, now)
	c.setLateAside(&c.fresh, now)
	switch {
	case c.begun.len() > 0 && c.outlasted(c.begun.first(), now):
		return c.begun.first()
	case c.begun.len() > 0:
		return c.firstTimely(&c.begun, now)
	case c.outlasted(oldest, now) && t.rank < c.fresh.late.len:
		return oldest
	case c.overloaded(now) && (t.drawn || !c.gainsByShortTries()):
		return c.fresh.last()
	}
	return c.firstTimely(&c.fresh, now)
}

// waitsFor returns how long the callers of the class stay. Those who cancel show it only by leaving.
func (c *class[L]) waitsFor(now clock.Instant) time.Duration {
	if c.losing(now) {
		return c.lostAfter.load()
	}
	return c.allowance
}

// outlasted reports whether w has stayed far longer than the others of its class do. It may
// never leave, so it must not be passed over.
func (c *class[L]) outlasted(w *Waiter[L], now clock.Instant) bool {
	return (now-w.Arrived)/outlastFactor > c.waitsFor(now)
}

// overloaded goes by the gap between the class's new requests, since its oldest waiter came.
func (c *class[L]) overloaded(now clock.Instant) bool {
	oldest := c.oldest()
	gap := float64(now-oldest.Arrived) / float64(c.starts-oldest.startsBefore+1)
	return float64(c.waiting())*gap > mostWait*float64(c.waitsFor(now))
}

// gainsByShortTries reports whether the class does best to serve its oldest, and have the long calls cut off.
func (h *history) gainsByShortTries() bool { return h.lateStart == isCutOff && h.spread.uneven() }

// tooLate reports whether w has too little time left to be worth a turn.
func (c *class[L]) tooLate(w *Waiter[L], now clock.Instant) bool {
	left := min(w.Deadline, w.Arrived+c.waitsFor(now)) - now
	switch {
	case c.lateStart != isCutOff:
		return left < 0
	case c.gainsByShortTries():
		return left < c.spread.shortTry()
	}
	return c.usual.exceeds(float64(left)) || left < c.longestHold.load() && c.usual.exceeds(float64(left)/leastTimeLeft)
}

// setLateAside moves each waiter at most once, so it takes constant time on average.
func (c *class[L]) setLateAside(n *line[L], now clock.Instant) {
	for w := n.timely.first(); w != nil && c.tooLate(w, now); w = n.timely.first() {
		w.inClass.unlink()
		n.late.push(&w.inClass, false)
	}
}

// firstTimely returns the longest waiter who is not too late, or else the newest.
func (c *class[L]) firstTimely(n *line[L], now clock.Instant) *Waiter[L] {
	// Tasks may have become quicker since it was set aside.
	if w := n.late.first(); w != nil && !c.tooLate(w, now) {
		return w
	}
	if w := n.timely.first(); w != nil {
		return w
	}
	return n.last()
}
