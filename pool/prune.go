package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// This file drops a group's unused routes.

func (g *Group[K, T]) schedulePrune(now instant) {
	g.pruner.set(now, after(now, max(g.cfg.DropAfter/8, time.Millisecond)))
}

func (g *Group[K, T]) prune() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pruner.clear()
	if g.closed {
		return
	}
	now := g.clock.now()
	for route, p := range g.routes.Range {
		if p.closeIfUnused(now, g.cfg.DropAfter) {
			g.routes.Delete(route)
			g.dropped.add(p.Stats().Totals)
		}
	}
	if g.routes.Size() > 0 {
		g.schedulePrune(now)
	}
}

// closeIfUnused takes two calls: one closes the connections, and the next the
// pool. So a route's new pool never has connections beside those of its old one.
func (p *Pool[T]) closeIfUnused(now instant, unusedFor time.Duration) bool {
	p.mu.Lock()
	defer p.unlock()
	s := p.share
	calls := p.acquires() + p.totals.Refused + p.queue.arrivals
	p.syncCircuit(nil)
	if calls != s.calls || p.active() > 0 || p.queue.length > 0 || p.pinned || p.circuit.state == wm.CircuitOpen {
		s.calls, s.usedAt = calls, now
	}
	if s.dormant = now-s.usedAt >= unusedFor; !s.dormant {
		return false
	}
	if p.size() > 0 {
		p.retireColdest(len(p.slots), closeUnused, nil)
		return false
	}
	p.beginClosing()
	return true
}
