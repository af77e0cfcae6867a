package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// This file has the traces with slow statements, alone or among quick ones.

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

// rareLongHolds has one loan in two thousand last half a minute, and a server that recovers.
func (z scaled) rareLongHolds() scenario {
	s := z.base(20, 60, 50, 300_000)
	s.callers, s.lasts, s.sparedShare, s.sparedHold = z.conns(80), z.at(160), 0.0005, z.at(30)
	s.stages = []stage{{knee: z.conns(8)}, {from: z.at(120), knee: z.conns(60)}}
	return s
}

// quickFifth has just so many quick statements that the others count as a slow kind at one time, and not at the next.
func (z scaled) quickFifth() scenario {
	s := z.saturated(20, 40, 20, 0.2)
	s.sparedShare, s.sparedHold = 0.2, z.millis(1)
	return s
}

// slowSurge has statements of a second, so that few end while a surge overloads the server.
func (z scaled) slowSurge() scenario {
	s := z.base(10, 80, 1000, 10_000).sends(z.rate(6, 60), z.rate(14, 20), z.rate(7, 200))
	s.stages = []stage{{knee: z.conns(10)}}
	return s
}

// slowAndRoomy has statements of two seconds, on a server with room.
func (z scaled) slowAndRoomy() scenario {
	s := z.base(10, 40, 2000, 0)
	s.callers, s.lasts = z.conns(60), z.at(300)
	return s
}
