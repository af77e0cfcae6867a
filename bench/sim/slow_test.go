package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// This file has the traces in which a pool's statements are of two kinds.

var errSlowCall = errors.New("a slow call failed")

// turnsSlow has a server with room, on which a share of the calls start to sleep for two seconds.
// The quick ones have half a second.
func (z scaled) turnsSlow(maxConns, maxCapacity int, rate, share float64) scenario {
	s := z.base(maxConns, maxCapacity, 5, 30_000).sends(z.rate(rate, 20), z.rate(rate, 60))
	s.request = func(server *server, p subject) load.Request {
		var mu sync.Mutex
		kinds := random(z.seed, 7)
		quick, slow := scenario{}.requestOn(server, p), holding(p, func() time.Duration { return z.at(2) })
		return func(ctx context.Context, acquired func()) error {
			mu.Lock()
			isSlow := kinds.Float64() < share && time.Since(server.origin) >= z.at(20)
			mu.Unlock()
			if !isSlow {
				ctx, cancel := context.WithTimeout(ctx, z.millis(500))
				defer cancel()
				return quick(ctx, acquired)
			}
			if slow(ctx, acquired) != nil {
				return errSlowCall
			}
			return nil
		}
	}
	return s
}

// quickFailures counts only the failures of the quick calls, from a time on.
func quickFailures(seconds float64) func(scaled, outcome) figures {
	return func(z scaled, o outcome) figures {
		f := from(20, seconds)(z, o)
		quick := o.results.PlannedIn(z.at(seconds), o.lasts).Where(func(r load.Result) bool {
			return !errors.Is(r.Err, errSlowCall) && r.Ended-r.Acquired < z.at(1)
		})
		f.failed = 100 * float64(len(quick.Failed())) / float64(len(quick))
		return f
	}
}

// sparesQuick has a server whose scheduler lets quick statements pass, so that only the heavy tenth feels the crowd.
func (z scaled) sparesQuick(maxConns, maxCapacity int) scenario {
	s := z.saturated(maxConns, maxCapacity, 20, 0.2)
	s.hold, s.sparedShare, s.sparedHold = z.millis(200), 0.9, z.millis(2)
	return s
}
