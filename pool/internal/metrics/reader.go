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

// GroupReader reads the totals of g as one pool, its routes, and its hosts if it is a cluster.
// At most maxRoutes routes have a label of their own.
func GroupReader(g pool.ManagedGroup, maxRoutes int) Reader {
	labels := newRouteLabels(g.Stats().Name, maxRoutes)
	cluster, isCluster := g.(pool.ManagedCluster)
	return func(ctx context.Context, r Report) {
		totals := g.Stats()
		routes, anyClosed := openRoutes(ctx, g)
		// A cluster drops no route, so its routes are closed only when it is.
		clusterIsClosed := isCluster && anyClosed && len(routes) == 0

		r.activity(totals)
		if !clusterIsClosed {
			r.levels(totals)
		}
		r.routes(len(routes), labels.sum(routes))
		if isCluster {
			r.hosts(cluster.Hosts(), clusterIsClosed)
		}
	}
}

func openRoutes(ctx context.Context, g pool.ManagedGroup) (open []pool.Stats, anyClosed bool) {
	for p := range g.Pools() {
		if isClosed(ctx, p) {
			anyClosed = true
		} else {
			open = append(open, p.Stats())
		}
	}
	return open, anyClosed
}

func isClosed(ctx context.Context, p pool.Managed) bool {
	_, err := p.CircuitBreakerState(ctx)
	return errors.Is(err, pool.ErrClosed)
}
