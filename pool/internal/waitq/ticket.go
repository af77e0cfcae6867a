package waitq

import "github.com/tidemark-pool/tidemark/pool/internal/clock"

// tickets are a class's claims on turns. Each caller brings one, which bears its time of arrival, and
// each turn uses up the oldest, whoever is served. Without them a class that serves its newest
// would keep its oldest at the head of the queue, and so take every turn.
type tickets struct {
	issued []clock.Instant
	used   int
}

func (t *tickets) len() int { return len(t.issued) - t.used }

func (t *tickets) add(arrived clock.Instant) {
	if t.used >= t.len() { // Moving no more than was used keeps this constant time on average.
		t.issued, t.used = t.issued[:copy(t.issued, t.issued[t.used:])], 0
	}
	t.issued = append(t.issued, arrived)
}

// oldest returns the time of the next ticket, if there is one.
func (t *tickets) oldest() (clock.Instant, bool) {
	if t.len() == 0 {
		return 0, false
	}
	return t.issued[t.used], true
}

func (t *tickets) dropOldest() { t.used = min(t.used+1, len(t.issued)) }

func (t *tickets) dropNewest() { t.issued = t.issued[:max(len(t.issued)-1, t.used)] }

func (t *tickets) dropAll() { t.used = len(t.issued) }

// expireTickets drops those whose callers would have left by now.
func (c *class[L]) expireTickets(now clock.Instant) {
	for arrived, ok := c.tickets.oldest(); ok && now-arrived > c.waitsFor(now); arrived, ok = c.tickets.oldest() {
		c.tickets.dropOldest()
	}
}

// claim returns the place of the class in the order of arrival. It must have waiters.
func (c *class[L]) claim(now clock.Instant) clock.Instant {
	if oldest := c.oldest(); !c.losing(now) || c.outlasted(oldest, now) {
		return oldest.Arrived
	}
	c.expireTickets(now)
	if arrived, ok := c.tickets.oldest(); ok {
		return arrived
	}
	return now
}
