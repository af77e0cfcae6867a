package pool

import (
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file does what time alone makes due, from one timer for the pool and one for each
// connection's lifetime. Package expiry decides when. The timers take p.mu, and every
// other method here needs it.

// scheduleTick keeps the pool's timer running. An empty pool needs none, unless its
// breaker is open and must be seen to turn half-open.
func (p *Pool[T]) scheduleTick(now clock.Instant) {
	if !p.tickAlarm.IsSet() && (p.slots.Open() > 0 || p.circuit.State() == wm.CircuitOpen) {
		p.tickAlarm.Set(now, p.schedule.NextTick(now, p.clock.Wall()))
	}
}

// tick is called by the pool's timer.
func (p *Pool[T]) tick() {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if p.gate.has(closed) || !p.tickAlarm.IsSet() {
		return
	}
	now := p.clock.Now()
	due := p.schedule.Tick(p.tickAlarm.At(), now, p.clock.Wall())
	p.tickAlarm.Clear()

	if due.Recheck {
		p.recheckIdle(now)
	}
	for s := range p.slots.Occupied {
		s.Data.conn.unusedFor(due.LookAt)
		s.Data.conn.dateLoan(s.Load(), now)
		if p.pingAfter != 0 && s.Load().InUse() {
			s.Mark(idle.Dated)
		}
	}
	if due.Sweep {
		p.closeOldest(p.slots.Open(), closeExpired, isMarkedForClose)
	}
	if due.Sweep && p.cfg.MaxIdleTime > 0 {
		p.closeUnused(p.slots.Open()-p.controller.warmSize(now), p.cfg.MaxIdleTime, p.clock.Now())
	}
	if p.cfg.Heartbeat > 0 {
		p.checks.planHeartbeats(&p.slots, &p.schedule, now)
		p.sendHeartbeats(now)
	}
	if p.cfg.LeakThreshold > 0 {
		p.counters.leaks += reportLeaks(tracesOfLoans(&p.slots), p.cfg.LeakThreshold, now, &p.events)
	}
	p.tracer.timeLeft(now)
	p.returning.dismiss()
	p.circuit.Sync()
	p.queue.ForgetOldRequests(now)
	turnedAway := p.counters.turnedAwaySinceLastCall()
	p.holds.LearnUsual(!turnedAway && p.queue.Waiting() == p.queue.LowWaiting(), now)
	p.startSampling()
}

// stepLifetime is called by a connection's timer.
func (p *Pool[T]) stepLifetime(conn *connInfo[T]) {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if conn.slot == nil {
		return
	}
	now, w := p.clock.Now(), conn.slot.Load()
	action, next := conn.life.Step(now, w.Generation(), w.Owner() == idle.Lent)
	conn.lifeAlarm.Clear()
	conn.lifeAlarm.Set(now, next)
	if now >= conn.life.Expires() {
		p.renewals.StopMakingWay(&conn.life)
	}
	switch action {
	case expiry.Renew:
		p.renewals.Add(conn)
	case expiry.MarkForClose:
		conn.markForClose(closeExpired)
	case expiry.CloseWhenFree:
		p.closeWhenFree(conn, closeExpired)
	case expiry.Keep:
	}
}

// renew replaces the connections that are due, a few at a time. With room under the limit the
// new connection is opened first. Without, the old one makes way for it.
func (p *Pool[T]) renew(now clock.Instant) {
	for ; p.renewals.Any(); p.renewals.Pop() {
		hasRoom := p.room() > 0
		conn, ok := p.renewals.Next(p.slots.Open(), hasRoom)
		if !ok {
			return
		}
		if conn.slot == nil || isMarkedForClose(conn.slot) {
			continue
		}
		// It is better to wait for room that is coming, or that an expired connection takes up.
		if !hasRoom && (p.closing > 0 || p.closeOldest(1, closeExpired, isMarkedForClose) > 0) {
			return
		}
		// A connection that works is not given up while dials are failing.
		if !p.dialReplacement(conn, now) && p.dials.Err() == nil {
			p.renewals.MakeWay(&conn.life)
			p.closeWhenFree(conn, closeExpired)
		}
	}
}

// dialReplacement reports whether it could start a dial in the place of old, which is nil if it has closed already.
func (p *Pool[T]) dialReplacement(old *connInfo[T], now clock.Instant) bool {
	d := p.dialAhead(now)
	if d != nil {
		d.isRenewal, d.replaces = true, old
		p.renewals.DialBegan()
	}
	return d != nil
}

// Renew is Release for a connection that works, but that the pool should replace now. With
// room under the limit it stays in use until the new one is open, and for good if that fails.
func (l Lease[T]) Renew() {
	if l.slot == nil {
		return
	}
	defer l.Release()
	p := l.slot.Data.pool
	p.mu.Lock()
	defer p.balanceAndUnlock()
	if w := l.slot.Load(); w.Owner() == idle.Lent && w.Generation() == l.word.Generation() {
		p.renewals.Add(l.slot.Data.conn)
	}
}
