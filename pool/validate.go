package pool

import (
	"cmp"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// A validation is what became of one try at lending a connection.
type validation int

const (
	usable   validation = iota // the caller has it
	expired                    // it was due to be closed, or its ping is overdue: try another
	rejected                   // a ping or Prepare turned it down: try another, but not for ever
	failed                     // the call ends with an error
)

// recentlyAlive reports whether a connection that was just taken can go out without a ping.
// It makes the only clock read of the cycle, so a short loan counts as idle time. A loan that
// lasts until the pool's next tick is marked there, and its release reads the clock again.
func (p *Pool[T]) recentlyAlive(s *idle.Slot[slotData[T]]) bool {
	now := p.clock.Now()
	if now-s.Data.lastAlive > p.pingAfter || now > s.Data.expires {
		return false
	}
	s.Data.lastAlive = now
	return true
}

// validate takes a new loan through expiry, the ping and Prepare. Unless the result
// is usable, the loan has ended. That holds also when a hook panics.
func (p *Pool[T]) validate(c *call, l Lease[T]) (validation, error) {
	data, marked := &l.slot.Data, l.word&idle.MustClose != 0
	if c.pass.IsProbe() {
		data.probe.set(l.word, c.pass)
	}
	if !marked && p.pingAfter == 0 && !p.gate.has(acquireHooks|observed) {
		return usable, nil
	}
	now := p.clock.Now()
	// A connection that arrived while the caller waited is spared. Otherwise a lifetime
	// shorter than a wake-up would have the caller dial for ever.
	if marked || now > data.expires && (c.arrived == 0 || data.lastAlive < c.arrived) {
		p.closeUnlent(l, closeExpired)
		return expired, nil
	}

	panicked := true
	defer func() {
		if panicked {
			l.Destroy()
		}
	}()
	result, err := p.runAcquireHooks(c, l, now)
	panicked = false
	return result, err
}

// runAcquireHooks is the part of validate that runs the user's code.
func (p *Pool[T]) runAcquireHooks(c *call, l Lease[T], now clock.Instant) (validation, error) {
	data := &l.slot.Data
	needsPing := p.pingAfter != 0 && now-data.lastAlive > p.pingAfter
	if p.cfg.ShouldPing != nil {
		needsPing = p.cfg.ShouldPing(c.ctx, l.value, now-data.released)
	}
	data.lastAlive = now
	if needsPing {
		if result, err := p.pingForCaller(c, l, now); result != usable {
			return result, err
		}
	}
	if p.cfg.Prepare != nil {
		keep, err := p.cfg.Prepare(c.ctx, l.value)
		switch {
		case !keep && err == nil:
			p.closeUnlent(l, closeDiscarded)
			return rejected, nil
		case !keep:
			p.closeUnlent(l, closeDiscarded)
			return failed, err
		case err != nil:
			p.returnUnlent(l)
			return failed, err
		}
	}
	if p.gate.has(observed) {
		if needsPing || p.cfg.Prepare != nil {
			now = p.clock.Now()
			data.lastAlive = now
		}
		if p.observers.any() {
			data.lentAt.set(l.word, now)
			p.observers.acquired(c.priority, now-cmp.Or(c.arrived, now))
		}
	}
	return usable, nil
}
