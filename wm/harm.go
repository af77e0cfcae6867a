package wm

import "time"

// A harmGuard keeps a pool at its highest limit for a while, if callers fail at a cycle's lower limit and not at that one.
// The pause ends early if callers fail at the highest limit too, since the search may then help them.
type harmGuard struct {
	pausedAt time.Time
	failedAt time.Time // when callers last failed at a cycle's higher limit
}

func (g *harmGuard) paused(o *observation) bool { return o.since(g.pausedAt) < cautionLasts }

// observe takes in a sample of a search. A caller whose time runs out during a loan shows as a discard.
func (g *harmGuard) observe(o *observation, c *cycle) {
	switch {
	case o.timedOut+o.discarded == 0:
	case o.since(g.pausedAt) < c.half: // these callers queued at the lower limit
	case o.limit >= c.high:
		if !c.settling(o) {
			*g = harmGuard{failedAt: o.now}
		}
	case c.high >= o.highest && o.since(g.failedAt) > quietFor:
		g.pausedAt = o.now
	}
}
