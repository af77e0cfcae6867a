package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// This file runs periodic maintenance from one timer. It stops while the pool is
// empty, unless the breaker is open.

const (
	longestTick = time.Second
	// A tick this late means that the process or the machine was suspended.
	suspendedAfter = time.Second
)

type upkeep struct {
	alarm alarm
	tick  time.Duration

	// Sweeps keep to a grid, and connections are looked at MaxIdleTime before
	// each. So a sweep knows exactly which have been unused for that long.
	nextSweep, nextLook instant

	wallSkew           time.Duration // the wall clock less the monotonic one, at the last tick
	doubted, nextDoubt instant
	checking           int
	unheard            []uint32 // slots that await a heartbeat
}

func (p *Pool[T]) initUpkeep() {
	u, now := &p.upkeep, p.clock.now()
	u.alarm.ring = p.maintain
	u.tick, u.nextDoubt = longestTick, never
	for _, d := range []time.Duration{p.cfg.Heartbeat / 8, p.cfg.LeakThreshold / 4} {
		if d > 0 {
			u.tick = min(u.tick, max(d, time.Millisecond))
		}
	}
	u.nextSweep, u.nextLook = after(now, p.cfg.SweepPeriod), never
	if p.cfg.MaxIdleTime > 0 && u.nextSweep != never {
		u.nextLook = u.nextSweep - p.cfg.MaxIdleTime%p.cfg.SweepPeriod
	}
}

func (p *Pool[T]) scheduleUpkeep(now instant) {
	u := &p.upkeep
	if u.alarm.at != 0 || p.open.Load() == 0 && p.circuit.state != wm.CircuitOpen {
		return
	}
	// What fell due while no timer ran had nothing to do.
	u.nextSweep = p.nextOnGrid(u.nextSweep, now-u.tick)
	u.nextLook = p.nextOnGrid(u.nextLook, now-u.tick)
	u.wallSkew = p.clock.wall() - now
	u.alarm.set(now, max(now, min(u.nextSweep, u.nextLook, u.nextDoubt, now+u.tick)))
}

// nextOnGrid returns the first of at, at+SweepPeriod, and so on, that is after now.
func (p *Pool[T]) nextOnGrid(at, now instant) instant {
	if at > now {
		return at
	}
	return after(now-(now-at)%p.cfg.SweepPeriod, p.cfg.SweepPeriod)
}

func (p *Pool[T]) maintain() {
	p.mu.Lock()
	defer p.unlock()
	u, now := &p.upkeep, p.clock.now()
	if p.gate.has(closed) || u.alarm.at == 0 {
		return
	}
	// A stopped process shows as a late timer, a sleeping machine as a wall clock that jumped.
	if p.clock.wall()-u.wallSkew-u.alarm.at >= suspendedAfter || now-u.alarm.at >= suspendedAfter {
		u.doubted = 0
		p.doubt(now)
	}
	u.alarm.clear()
	if now >= u.nextDoubt {
		p.doubt(now)
	}

	p.lookAtAll(now)
	if now >= u.nextSweep {
		u.nextSweep = p.nextOnGrid(u.nextSweep, now)
		p.sweep(p.clock.now())
	}
	if p.cfg.Heartbeat > 0 {
		p.planHeartbeats(now)
	}
	if p.cfg.LeakThreshold > 0 {
		p.reportLeaks(now)
	}
	p.syncCircuit(nil)
	p.gate.set(sampling, true)
}

func (p *Pool[T]) lookAtAll(now instant) {
	if u := &p.upkeep; now >= u.nextLook {
		// Dated on the grid, or the timer's slight delay would cost a whole period.
		u.nextLook = p.nextOnGrid(u.nextLook, now)
		if planned := u.nextLook - p.cfg.SweepPeriod; now-planned < p.cfg.MaxIdleTime/8+time.Millisecond {
			now = planned
		}
	}
	for _, s := range p.slots {
		if s.tenant != nil {
			s.unusedFor(now)
		}
	}
}

// unusedFor returns how long an open connection is known to have been unused.
func (s *slot[T]) unusedFor(now instant) time.Duration {
	w := s.load()
	if w.inUse() {
		s.seenAs, s.seenAt = w.generation()-1, now // so that the release counts as news
	} else if w.generation() != s.seenAs {
		s.seenAs, s.seenAt = w.generation(), now
	}
	return now - s.seenAt
}

// sweep closes the idle connections that are doomed or unused.
func (p *Pool[T]) sweep(now instant) {
	p.retireColdest(len(p.slots), closeExpired, (*slot[T]).isDoomed)
	if p.cfg.MaxIdleTime > 0 {
		p.retireUnused(p.expendable(now), p.cfg.MaxIdleTime, now)
	}
}

// retireUnused closes up to n connections, but none that a refill would open again.
func (p *Pool[T]) retireUnused(n int, unusedFor time.Duration, now instant) int {
	open := int(p.open.Load())
	n = min(n, open-p.cfg.MinConns, open-p.active()-p.cfg.MinIdle)
	return p.retireColdest(n, closeUnused, func(s *slot[T]) bool { return s.unusedFor(now) >= unusedFor })
}
