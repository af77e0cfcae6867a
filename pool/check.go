package pool

import (
	"cmp"
	"context"
	"time"
)

// This file pings idle connections in the background: on the heartbeat, a few
// at a time, and all at once when there is reason to doubt them.

const (
	// Connections tend to break together, so rounds of checks keep this far apart.
	doubtPause   = 250 * time.Millisecond
	checkTimeout = time.Second
)

// Recheck pings every idle connection in the background, and closes those that
// do not answer. None is lent during its ping. Rounds keep 250 ms apart. The
// pool does this by itself after Fail, a failed ping and a suspension; call it
// on other signs of trouble. It needs Config.Ping.
func (p *Pool[T]) Recheck() {
	p.mu.Lock()
	defer p.unlock()
	p.doubt(p.clock.now())
}

func (p *Pool[T]) doubt(now instant) {
	if p.cfg.Ping == nil {
		return
	}
	u := &p.upkeep
	if due := u.doubted + doubtPause; now < due {
		if u.nextDoubt = due; u.alarm.at != 0 {
			u.alarm.set(now, due)
		}
		return
	}
	u.doubted, u.nextDoubt = now, never
	for _, s := range p.slots {
		p.check(s, false)
	}
}

// few is how many connections maintenance may have out of service at once.
func (p *Pool[T]) few() int { return max(1, min(2, int(p.open.Load())/2), int(p.open.Load())/8) }

// planHeartbeats lists the connections that would otherwise go a whole period
// unheard. Ticks come eight times a period, and a use may be seen one tick late.
func (p *Pool[T]) planHeartbeats(now instant) {
	p.upkeep.unheard = p.upkeep.unheard[:0]
	for _, s := range p.slots {
		if p.needsHeartbeat(s, now) {
			p.upkeep.unheard = append(p.upkeep.unheard, s.index)
		}
	}
	p.sendHeartbeats(now)
}

func (p *Pool[T]) needsHeartbeat(s *slot[T], now instant) bool {
	return s.tenant != nil && min(s.unusedFor(now), now-s.checked) >= p.cfg.Heartbeat-p.cfg.Heartbeat/4
}

func (p *Pool[T]) sendHeartbeats(now instant) {
	for u := &p.upkeep; len(u.unheard) > 0 && u.checking < p.few(); u.unheard = u.unheard[1:] {
		if s := p.slots[u.unheard[0]]; p.needsHeartbeat(s, now) {
			p.check(s, true)
		}
	}
}

// check pings s if it is idle. Only a heartbeat that fails casts doubt on the
// rest: if a round of doubt did, it would chase the refills for ever. p.mu is held.
func (p *Pool[T]) check(s *slot[T], heartbeat bool) {
	if !s.seizeIdle() {
		return
	}
	if s.isDoomed() {
		p.retire(s, closeExpired)
		return
	}
	p.upkeep.checking++
	spawn(func() {
		timeout := cmp.Or(p.cfg.PingTimeout, max(checkTimeout, 2*p.slowestPing()))
		ctx, cancel := context.WithTimeout(p.alive, timeout)
		defer cancel()
		p.ping(ctx, s.value, func(err error) { p.checked(s, err, heartbeat) })
	})
}

func (p *Pool[T]) checked(s *slot[T], err error, heartbeat bool) {
	p.mu.Lock()
	defer p.unlock()
	now := p.clock.now()
	p.upkeep.checking--
	if err != nil {
		p.retire(s, closeBroken)
		if heartbeat {
			p.doubt(now)
		}
	} else {
		s.heard, s.checked = now, now
		p.place(s, now, false)
	}
	p.sendHeartbeats(now)
}
