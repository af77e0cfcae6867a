package pool

import "github.com/tidemark-pool/tidemark/wm"

// Stats adds up the routes, with the totals of those that were dropped. The
// limit is the overall one. Peak adds peaks that may not have coincided, so it
// is an upper bound. Circuit is always closed: each route has its own.
func (g *Group[K, T]) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := Stats{Name: g.cfg.Route.Name, MaxCapacity: g.cfg.MaxConns, Totals: g.dropped}
	for _, r := range g.routes.Range {
		s := r.pool.Stats()
		all.Watermark, all.Peak = g.sum(all.Watermark, s.Watermark), g.sum(all.Peak, s.Peak)
		all.Opening += s.Opening
		all.Closing += s.Closing
		all.MinIdle += s.MinIdle
		all.add(s.Totals)
	}
	all.MaxConnections, all.Peak.MaxConnections = g.cfg.MaxConns, g.cfg.MaxConns
	return all
}

func (g *Group[K, T]) sum(a, b wm.Watermark) (w wm.Watermark) {
	limit := g.cfg.MaxConns
	setWatermark(&w, min(a.ActiveConnections+b.ActiveConnections, limit), min(a.IdleConnections+b.IdleConnections, limit),
		a.WaitingRequests+b.WaitingRequests, limit)
	return w
}

func (t *Totals) add(u Totals) {
	t.Acquires += u.Acquires
	t.AcquireTime += u.AcquireTime
	t.Waits += u.Waits
	t.WaitTime += u.WaitTime
	t.Canceled += u.Canceled
	t.Timeouts += u.Timeouts
	t.Shed += u.Shed
	t.Rejected += u.Rejected
	t.Refused += u.Refused
	t.Dials += u.Dials
	t.DialFailures += u.DialFailures
	t.ClosedExpired += u.ClosedExpired
	t.ClosedUnused += u.ClosedUnused
	t.ClosedBroken += u.ClosedBroken
	t.Leaks += u.Leaks
}
