package pool

import (
	"context"
	"slices"
)

// A verdict is what became of one try at lending a connection.
type verdict int

const (
	fit     verdict = iota // the caller has it
	expired                // it was due to be closed: try another
	unfit                  // a ping or Prepare rejected it: try another, but not for ever
	failed                 // the call ends with an error
)

// heardLately says whether a lent connection can go out without a ping. It
// makes the cycle's one clock read, so the time that it measures is since the
// last loan began, which is never less than the time spent idle.
func (p *Pool[T]) heardLately(s *slot[T]) bool {
	now := p.clock.now()
	if now-s.heard > p.pingAfter || now > s.expires {
		return false
	}
	s.heard = now
	return true
}

// vet takes a new loan through expiry, the ping and Prepare. Unless the verdict
// is fit, the loan has ended, also when a hook panics.
func (p *Pool[T]) vet(c *call, l Lease[T]) (verdict, error) {
	s := l.slot
	if c.probing {
		s.probe, s.probeOf = c.ticket, l.word.generation()
	}
	if l.word&doomed == 0 && p.pingAfter == 0 && !p.gate.has(prepares|watched) {
		return fit, nil
	}
	now := p.clock.now()
	// A connection that arrived while the caller waited is spared, or a lifetime
	// shorter than a wake-up would have it dial for ever.
	if l.word&doomed != 0 || now > s.expires && (c.arrived == 0 || s.heard < c.arrived) {
		p.recall(l, closeExpired)
		return expired, nil
	}

	settled := false
	defer func() {
		if !settled {
			l.Destroy()
		}
	}()
	outcome, err := p.runChecks(c, l, now)
	settled = true
	return outcome, err
}

func (p *Pool[T]) runChecks(c *call, l Lease[T], now instant) (verdict, error) {
	s := l.slot
	due := p.pingAfter != 0 && now-s.heard > p.pingAfter
	if p.cfg.ShouldPing != nil {
		due = p.cfg.ShouldPing(c.ctx, l.value, now-s.released)
	}
	s.heard = now
	if due {
		if outcome, err := p.pingFor(c, l, now); outcome != fit {
			return outcome, err
		}
	}
	if p.cfg.Prepare != nil {
		keep, err := p.cfg.Prepare(c.ctx, l.value)
		switch {
		case !keep && err == nil:
			p.recall(l, closeDiscarded)
			return unfit, nil
		case !keep:
			p.recall(l, closeDiscarded)
			return failed, err
		case err != nil:
			p.returnUnused(l)
			return failed, err
		}
	}
	if p.gate.has(watched) {
		if due || p.cfg.Prepare != nil {
			s.heard = p.clock.now()
		}
		p.beginLoan(c, l, s.heard)
	}
	return fit, nil
}

// recall closes a connection that its caller never got to see. A probe stays
// with the call, for its next try.
func (p *Pool[T]) recall(l Lease[T], reason closeReason) {
	l.seize()
	p.mu.Lock()
	defer p.unlock()
	if reason == closeExpired {
		p.unlent++
	}
	p.retire(l.slot, reason)
}

// returnUnused takes back a sound connection that its caller never got to see.
func (p *Pool[T]) returnUnused(l Lease[T]) {
	l.seize()
	p.mu.Lock()
	defer p.unlock()
	p.place(l.slot, p.clock.now(), true)
}

// AcquireIdle lends every idle connection that Prepare accepts, for a caller's
// own checks. It neither waits nor pings, and is not counted in [Stats].
func (p *Pool[T]) AcquireIdle(ctx context.Context) []Lease[T] {
	var taken []Lease[T]
	p.mu.Lock()
	for s, w := p.takeSound(); s != nil; s, w = p.takeSound() {
		taken = append(taken, Lease[T]{s, w, s.value})
		p.unlent++
	}
	p.unlock()
	if p.cfg.Prepare == nil {
		return taken
	}

	var kept []Lease[T]
	defer func() {
		// Anything left means that Prepare panicked, and the caller gets nothing.
		if len(taken) > 0 {
			taken[0].Destroy()
			for _, l := range slices.Concat(kept, taken[1:]) {
				p.returnUnused(l)
			}
		}
	}()
	for ; len(taken) > 0; taken = taken[1:] {
		if keep, err := p.cfg.Prepare(ctx, taken[0].value); keep && err == nil {
			kept = append(kept, taken[0])
		} else {
			taken[0].Destroy()
		}
	}
	return kept
}

// takeSound is takeIdle without the doomed, which it retires. p.mu is held.
func (p *Pool[T]) takeSound() (*slot[T], word) {
	for {
		s, w := p.takeIdle()
		if w&doomed == 0 {
			return s, w
		}
		p.unlent++
		p.retire(s, closeExpired)
	}
}
