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
	patience := max(stalledAfter, 4*p.dialer.takes.Load())
	for len(live) > 0 && now-live[0].started >= patience && p.mayStall(live[0]) {
		live = live[1:]
	}
	if len(live) > 0 && now-live[0].started < patience {
		lookAgain = min(lookAgain, live[0].started+patience)
	}
	p.dialForWaiters(want-len(live), now)
	p.dialer.pacer.set(now, min(lookAgain, now+patience))
}

// mayStall says whether there is anything to call d slow against: other dials,
// or the patience of the callers who were waiting when it began.
func (p *Pool[T]) mayStall(d *dial[T]) bool {
	return p.dialer.takes.Load() > 0 || p.dialer.lastErr != nil || p.outlastedItsCallers(d)
}

func (p *Pool[T]) outlastedItsCallers(d *dial[T]) bool {
	oldest := p.queue.timely.oldest
	return p.queue.since > d.started || oldest != nil && oldest.arrived > d.started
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

// abandonStalled frees a slot when the queue is stuck and stalled dials have all
// the room. It takes the newest, so that older ones can finish on a network that
// is only slow. A sole dial gets twice as long each time.
func (p *Pool[T]) abandonStalled(now instant) {
	dials := p.dialer.inFlight
	if len(dials) == 0 {
		return
	}
	d, takes := dials[len(dials)-1], p.dialer.takes.Load()
	if d.abandoned {
		return
	}
	patience := max(stalledAfter, 4*takes)
	switch failing := p.dialer.lastErr != nil; {
	case len(dials) > 1 && failing:
		patience = max(probeEvery, 4*takes)
	case len(dials) == 1 && !failing && takes == 0:
		patience = 4 * stalledAfter << min(p.dialer.cutShort, 6) // the server may be waking up
	case len(dials) == 1:
		patience <<= min(p.dialer.cutShort, 8)
	}
	if due := max(d.started, p.queue.lastGrant) + patience; now < due {
		p.dialer.pacer.set(now, due)
	} else if p.mayStall(d) {
		d.abandon()
		if len(dials) == 1 {
			p.dialer.cutShort++
		}
		if p.outlastedItsCallers(dials[0]) {
			p.reportDial(d, errDialsHang)
		}
	}
}

func (d *dial[T]) abandon() {
	d.abandoned = true
	d.cancel()
}
