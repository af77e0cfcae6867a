package wm

import (
	"math"
	"time"
)

// A lowered limit has lost work if it completes less than keptShare of what MaxConns did, after allowing for noise.
// Each of the two rates is a mean over lossOver (TestRelieveReturnsToMaxConnsWhenALowerLimitStarvesCallers).
const keptShare, lossOver = 0.8, 6 * time.Second

// A lossGuard compares the work done below MaxConns with that done at MaxConns or above, within one search.
//
// Callers who queue for a lock on the server gain nothing from a higher limit, so the search lowers it.
// They then wait in the pool's queue instead, and starve callers who need no lock and have shorter deadlines.
// That takes longer than a cycle to show, and once it has, neither limit of a cycle serves those callers.
type lossGuard struct{ uncut, cut measurement }

// lost takes in a sample, and reports whether callers time out because the limit was lowered.
func (g *lossGuard) lost(o *observation) bool {
	m := &g.cut
	if o.limit >= o.bounds.MaxConns {
		m = &g.uncut
	}
	m.add(o.use)
	m.keep(lossOver.Seconds() / m.seconds)
	if m == &g.uncut || o.timedOut == 0 {
		return false
	}
	chance := sureErrors * math.Sqrt(1/g.uncut.completed+1/g.cut.completed)
	return g.cut.rate() < keptShare*math.Exp(-chance)*g.uncut.rate()
}
