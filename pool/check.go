package pool

import (
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/pingplan"
)

// This file pings idle connections in the background: a few at a time on the heartbeat, and
// all at once when there is reason to doubt them. Every method needs p.mu.

// checks is the state of a pool's background pings.
type checks[T any] struct {
	running    int
	heartbeats []*connInfo[T] // those that are waiting for their turn
}

// planHeartbeats lists the connections that would otherwise go a whole period unheard.
func (c *checks[T]) planHeartbeats(slots *idle.Set[slotData[T]], schedule *expiry.Schedule, now clock.Instant) {
	c.heartbeats = nil
	for s := range slots.Occupied {
		if conn := s.Data.conn; conn.needsHeartbeat(schedule, now) {
			c.heartbeats = append(c.heartbeats, conn)
		}
	}
}

func (c *connInfo[T]) needsHeartbeat(schedule *expiry.Schedule, now clock.Instant) bool {
	return c.slot != nil && schedule.NeedsHeartbeat(min(c.unusedFor(now), now-c.checked))
}

// sendHeartbeats starts as many of the planned pings as may run at once.
func (p *Pool[T]) sendHeartbeats(now clock.Instant) {
	c := &p.checks
	for ; len(c.heartbeats) > 0 && c.running < expiry.MaxOutOfService(p.slots.Open()); c.heartbeats = c.heartbeats[1:] {
		if conn := c.heartbeats[0]; conn.needsHeartbeat(&p.schedule, now) {
			p.check(conn.slot, true)
		}
	}
}

// recheckIdle pings every idle connection, now or as soon as the last such round is far enough back.
func (p *Pool[T]) recheckIdle(now clock.Instant) {
	if p.cfg.Ping == nil {
		return
	}
	if at := p.schedule.RequestRecheck(now); at > now {
		if p.tickAlarm.IsSet() { // if not, scheduleTick will see to it
			p.tickAlarm.Set(now, at)
		}
		return
	}
	for s := range p.slots.Occupied {
		p.check(s, false)
	}
}

// check pings the connection in s if it is idle. Only a heartbeat that fails or is overdue leads to a
// recheck of the rest. If a recheck's failure did too, rounds would chase the refills for ever.
func (p *Pool[T]) check(s *idle.Slot[slotData[T]], isHeartbeat bool) {
	if !p.slots.Seize(s) {
		return
	}
	if isMarkedForClose(s) {
		p.closeConn(s, closeExpired)
		return
	}
	p.checks.running++
	onOverdue := p.rebalance
	if isHeartbeat {
		onOverdue = p.Recheck
	}
	finish := func(ping *pingplan.Ping, err error) {
		p.mu.Lock()
		defer p.balanceAndUnlock()
		now := p.clock.Now()
		p.checks.running--
		p.pinger.overdue.End(ping)
		if err == nil {
			s.Data.lastAlive, s.Data.conn.checked = now, now
			p.place(s, now, false)
		} else {
			p.closeConn(s, closeBroken)
			if isHeartbeat {
				p.recheckIdle(now)
			}
		}
		p.sendHeartbeats(now)
	}
	go func() { p.pinger.runInBackground(s.Data.value, p.dials.AverageTime(), onOverdue, finish) }()
}
