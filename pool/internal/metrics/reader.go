package metrics

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/pool"
)

// A Reader reports the present value of every series that is not a histogram. It is safe for concurrent use.
type Reader func(context.Context, Report)

// PoolReader reads p. Once p is closed, it reports only its counters and its count of connections.
func PoolReader(p interface{ Stats() pool.Stats }) Reader {
	managed, canTellIfClosed := p.(pool.Managed)
	return func(ctx context.Context, r Report) {
		stats := p.Stats()
		r.activity(stats)
		if canTellIfClosed && isClosed(ctx, managed) {
			return
		}
		r.levels(stats)
		r.breakers(breakerCount{stats.Circuit: 1})
	}
}

// GroupReader reads the totals of g as one pool, and its routes, of which at most maxRoutes have a label of their own.
func GroupReader(g pool.ManagedGroup, maxRoutes int) Reader {
	labels := newRouteLabels(g.Stats().Name, maxRoutes)
	return func(ctx context.Context, r Report) {
		totals := g.Stats()
		r.activity(totals)
		r.levels(totals)
		var routes []pool.Stats
		for p := range g.Pools() {
			if !isClosed(ctx, p) {
				routes = append(routes, p.Stats())
			}
		}
		r.routes(len(routes), labels.sum(routes))
	}
}

func isClosed(ctx context.Context, p pool.Managed) bool {
	_, err := p.CircuitBreakerState(ctx)
	return errors.Is(err, pool.ErrClosed)
}
