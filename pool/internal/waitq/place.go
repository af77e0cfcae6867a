package waitq

import (
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// While any class of a level is losing callers, the level keeps the queue that a pool without
// shedding would have: a place for each caller. Turns go to places, not to waiters.
//
// A class may give a place's turn to another of its waiters, but has only as much connection time
// to spend as the place's owner would have taken. A caller who is about to be cut off takes little,
// so several such places pay for one whole loan. A waiter who is served early leaves its place
// behind, which keeps its turn. Each class thus gets the time that order of arrival gives it,
// and the others wait no longer than they would in that order.

const (
	// A class's peak of waiters is remembered for at least this many times as long as its callers wait.
	peakKeptFor = 16
	// Places outlast the losses by this long for each whole thousand of waiters. Making them visits
	// every waiter under the pool's lock, which each hasty caller beside a backlog would otherwise cause.
	keptPerThousand = 50 * time.Millisecond
)

// A place is where a caller would stand if nobody were shed.
type place[L any] struct {
	link[place[L]]
	span
	sequence uint64
	owner    *Waiter[L]    // nil if it was served early
	expires  clock.Instant // when that caller would have left; Never while it has an owner
}

func (p *place[L]) precedes(other *place[L]) bool {
	return p.arrived < other.arrived || p.arrived == other.arrived && p.sequence < other.sequence
}

func (p *place[L]) remove() {
	if p.unlink(); p.owner != nil {
		p.owner.place = nil
	}
}

// A ledger has the places of one class.
type ledger[L any] struct {
	places list[place[L]]
	// credit is the connection time that the class's places have earned and it has not spent.
	credit time.Duration

	// peak is the most waiters that the class has had since the period before the one that began at peakSince.
	peak, latestPeak int
	peakSince        clock.Instant
}

func (g *ledger[L]) addPlace(w *Waiter[L], asOldest bool) {
	p := &place[L]{span: w.span(), sequence: w.Sequence, owner: w, expires: clock.Never}
	p.item, w.place = p, p
	g.places.push(&p.link, asOldest)
}

func (l *level[L]) needsPlaces(now clock.Instant) bool {
	return now < l.losingUntil || l.hasPlaces && now-l.losingUntil < time.Duration(l.waiters.len/1000)*keptPerThousand
}

// nextByPlace returns the waiter who gets the next turn, and leaves the place that pays for it
// first in q.due. The level must have waiters.
func (q *Queue[L]) nextByPlace(l *level[L], now clock.Instant) *Waiter[L] {
	if !l.hasPlaces {
		l.hasPlaces = true
		for k := l.waiters.oldest; k != nil; k = k.newer {
			k.item.class.addPlace(k.item, false)
		}
	}
	for _, c := range l.classes {
		c.update(now)
	}
	for {
		c := q.draw(l)
		if q.due = c; c == nil {
			return l.waiters.first().class.last() // All have lost their places, but no connection stays idle for that.
		}
		p := c.places.first()
		if c.waiting() > 0 && now < p.expires {
			// In a random order few callers are late, so each place is worth a whole loan.
			if w := c.taker(p, l.waiters.len, now); w == p.owner || q.ShareTurns || c.credit+c.outlook(p.span, now).cost > 0 {
				return w
			}
		}
		c.cash(p, now)
	}
}

// draw returns the class whose first place has the turn, or nil if there are no places.
//
// In order of arrival, a class that cannot wait as long as the queue takes gets nothing. In the
// random order of database/sql it gets a share, in proportion to its places, and so it does with ShareTurns.
func (q *Queue[L]) draw(l *level[L]) (first *class[L]) {
	all := 0
	for _, c := range l.classes {
		all += c.places.len
		if p := c.places.first(); p != nil && (first == nil || p.precedes(first.places.first())) {
			first = c
		}
	}
	if q.ShareTurns {
		_, lot := math.Modf(float64(uint32(q.totals.Grants)) * math.Phi) // Steps of the golden ratio spread more evenly than dice.
		drawn := int(lot * float64(all))
		for _, c := range l.classes {
			if drawn -= c.places.len; drawn < 0 {
				return c
			}
		}
	}
	return first
}

// update comes before each turn.
func (c *class[L]) update(now clock.Instant) {
	for p := c.places.first(); p != nil && now >= p.expires; p = c.places.first() {
		p.remove()
		c.lastMissed = now
	}
	w := c.first()
	if w == nil {
		return
	}
	c.flow.age(now-w.Arrived, now)
	if now-c.peakSince > peakKeptFor*c.lostAfter {
		c.peak, c.latestPeak, c.peakSince = c.latestPeak, 0, now
	}
	c.peak, c.latestPeak = max(c.peak, c.waiting()), max(c.latestPeak, c.waiting())
	// A waiter who was expected to leave and did not gets its place back. It could wait for ever otherwise.
	if w.place == nil && (!c.losing(now) || c.outlasted(w.span(), now) && !c.tooLate(w.span(), now)) {
		c.addPlace(w, true)
	}
}

// cash removes a place whose turn has come, and credits the class with the time that its owner
// would have taken. No more than one loan can be saved up.
func (c *class[L]) cash(p *place[L], now clock.Instant) {
	if p.remove(); now < p.expires {
		c.credit = min(c.credit, c.outlook(p.span, p.arrived).cost) + c.outlook(p.span, now).cost
	}
}

// settle pays for the turn of w with the class's first place.
func (c *class[L]) settle(w *Waiter[L], now clock.Instant) {
	p := c.places.first()
	if p == w.place {
		p.remove()
		return
	}
	c.cash(p, now)
	c.credit -= c.outlook(w.span(), now).cost
	// A worker in a loop that is served early comes back early, and would have two places. Newest
	// first would then feed itself. So a class has about as many places at most as it has had waiters.
	if own, most := w.place, float64(c.peak); own != nil && float64(c.places.len) < most+math.Sqrt(most) {
		own.owner, own.expires, w.place = nil, min(c.end(own.span, now), w.GiveUpAt), nil
	}
}

// clearPlaces returns the level to its real queue.
func (l *level[L]) clearPlaces() {
	if !l.hasPlaces {
		return
	}
	l.hasPlaces = false
	for _, c := range l.classes {
		for p := c.places.first(); p != nil; p = c.places.first() {
			p.remove()
		}
		c.ledger = ledger[L]{}
	}
}
