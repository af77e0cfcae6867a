package pool

import "time"

// This file decides how many dials should be under way.

const (
	// A new queue gets one dial, and a twelfth of a dial's time, within these
	// bounds, to show whether releases will drain it.
	shortestGrace = time.Millisecond
	longestGrace  = 20 * time.Millisecond

	// How long a connection that is being checked or restored is waited for.
	comebackGrace = 20 * time.Millisecond

	// A dial this old, and four times the usual, is no longer counted on.
	stalledAfter = time.Second
)

func (p *Pool[T]) paced() {
	p.mu.Lock()
	defer p.unlock()
	p.dialer.pacer.clear()
}

func (p *Pool[T]) startDials(now instant) {
	switch {
	case p.queue.length == 0:
	case p.dialer.lastErr != nil:
		p.probe(now)
	case p.room() > 0:
		p.dialForQueue(now)
	default:
		p.abandonStalled(now)
	}
	p.renew(now)
	p.refill(now)
}

func (p *Pool[T]) dialForQueue(now instant) {
	want, lookAgain := p.demand(now)
	live := p.dialer.inFlight
	if takes := p.dialer.takes.Load(); takes > 0 {
		patience := max(stalledAfter, 4*takes)
		for len(live) > 0 && now-live[0].started >= patience {
			live = live[1:]
		}
		oldest := now
		if len(live) > 0 {
			oldest = live[0].started
		}
		lookAgain = min(lookAgain, oldest+patience)
	}
	p.dialForWaiters(want-len(live), now)
	p.dialer.pacer.set(now, lookAgain)
}

// dialForWaiters starts up to n dials, each with the context values of one of the newest waiters.
func (p *Pool[T]) dialForWaiters(n int, now instant) {
	n = min(n, p.room())
	for w := range p.queue.all {
		if n <= 0 {
			return
		}
		if !p.share.take(n) {
			p.abandonStalled(now)
			return
		}
		p.startDial(w.ctx, p.cfg.DialTimeout, now)
		n--
	}
}

// demand returns how many new connections the queue needs, and when that may
// change without anything happening.
func (p *Pool[T]) demand(now instant) (want int, lookAgain instant) {
	q := &p.queue
	age := now - q.since
	if back := p.returning + p.upkeep.checking; back >= q.length && age < comebackGrace {
		return 0, q.since + comebackGrace
	}
	takes := p.dialer.takes.Load()
	grace := min(max(takes/12, shortestGrace), longestGrace)
	switch {
	case p.open.Load() == 0 || age >= takes:
		// Nothing can come back, or the queue has outlasted a dial.
		return q.length, never
	case age < grace:
		return 1, q.since + min(grace, takes)
	case now-q.lastServed >= grace:
		return q.length, never
	}
	drained := float64(q.served) * float64(takes-age) / float64(age)
	return int(max(1, float64(q.length)-drained)), min(q.lastServed+grace, q.since+takes)
}

// abandonStalled frees a slot when stalled dials have them all. It takes the
// newest, so that older ones can finish on a network that is only slow. A sole
// dial gets twice as long each time.
func (p *Pool[T]) abandonStalled(now instant) {
	dials := p.dialer.inFlight
	if len(dials) == 0 || p.open.Load() > 0 {
		return
	}
	takes := p.dialer.takes.Load()
	if p.dialer.lastErr == nil && takes == 0 {
		return // nothing to call it slow against
	}
	patience := max(stalledAfter, 4*takes)
	if len(dials) == 1 {
		patience <<= min(p.dialer.cutShort, 8)
	} else if p.dialer.lastErr != nil {
		patience = max(probeEvery, 4*takes)
	}
	switch d := dials[len(dials)-1]; {
	case d.abandoned:
	case now-d.started < patience:
		p.dialer.pacer.set(now, d.started+patience)
	default:
		d.abandon()
		if len(dials) == 1 {
			p.dialer.cutShort++
		}
	}
}

func (d *dial[T]) abandon() {
	d.abandoned = true
	d.cancel()
}
