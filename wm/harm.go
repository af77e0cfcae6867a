package wm

import "time"

// The first pause lasts firstPause, and each further one pauseGrowth times as long, up to longestPause.
const (
	firstPause, longestPause = 2 * time.Minute, 30 * time.Minute
	pauseGrowth              = 4
)

// A harmGuard keeps a pool at its highest limit for a while, if callers fail at a cycle's lower limit and not at that one.
// The pause ends early if callers fail at the highest limit too, since the search may then help them.
type harmGuard struct {
	pausedAt time.Time
	pause    time.Duration
	failedAt time.Time // when callers last failed at a cycle's higher limit
}

func (g *harmGuard) paused(o *observation) bool { return o.since(g.pausedAt) < g.pause }

// observe takes in a sample of a search. A caller whose time runs out during a loan shows as a discard.
func (g *harmGuard) observe(o *observation, c *cycle) {
	switch {
	case o.timedOut+o.discarded == 0:
	case o.since(g.pausedAt) < c.half: // these callers queued at the lower limit
	case o.limit >= c.high:
		if !c.settling(o) {
			*g = harmGuard{failedAt: o.now}
		}
	case c.high >= o.highest && o.since(g.failedAt) > restCycles*2*c.half:
		g.pausedAt, g.pause = o.now, min(max(pauseGrowth*g.pause, firstPause), longestPause)
	}
}
