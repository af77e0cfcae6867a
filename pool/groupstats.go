package pool

import "github.com/tidemark-pool/tidemark/wm"

// Stats adds up the routes, with the totals of those that were dropped. The
// limit is the overall one. Peak adds peaks that may not have coincided, so it
// is an upper bound. Circuit is always closed, and the hold times are zero: each route has its own.
func (g *Group[K, T]) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := Stats{Name: g.cfg.Route.Name, MaxCapacity: g.cfg.MaxConns, Totals: g.dropped.Totals, ByPriority: g.dropped.ByPriority}
	for _, r := range g.routes.Range {
		s := r.member.front.Stats()
		all.Watermark, all.Peak = g.sum(all.Watermark, s.Watermark), g.sum(all.Peak, s.Peak)
		all.Opening += s.Opening
		all.Closing += s.Closing
		all.MinIdle += s.MinIdle
		all.add(s)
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

// add joins the totals of another pool, and its figures by priority.
func (s *Stats) add(u Stats) {
	s.Acquires += u.Acquires
	s.AcquireTime += u.AcquireTime
	s.Waits += u.Waits
	s.WaitTime += u.WaitTime
	s.Canceled += u.Canceled
	s.Timeouts += u.Timeouts
	s.Shed += u.Shed
	s.Rejected += u.Rejected
	s.Refused += u.Refused
	s.Unconnected += u.Unconnected
	for p := range s.ByPriority {
		s.ByPriority[p].add(u.ByPriority[p])
	}
	s.Dials += u.Dials
	s.DialFailures += u.DialFailures
	s.ClosedExpired += u.ClosedExpired
	s.ClosedUnused += u.ClosedUnused
	s.ClosedBroken += u.ClosedBroken
	s.Leaks += u.Leaks
	s.SharedStatements += u.SharedStatements
	s.LoneStatements += u.LoneStatements
	s.OverstayedStatements += u.OverstayedStatements
}
