package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/pool"
)

const connsPerRoute = 4

// Each acquire goes to a random one of the routes, all of which have a connection.
func BenchmarkRoute(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		routes := make([]string, n)
		for i := range routes {
			routes[i] = fmt.Sprintf("service-%d.example:443", i)
		}
		b.Run(fmt.Sprint("routes=", n), func(b *testing.B) {
			cycle.RunAll(b, cycle.Shapes()[:2],
				cycle.Subject{Name: "tidemark", Run: func(b *testing.B, shape cycle.Shape) { runGroup(b, shape, routes) }},
				cycle.Subject{Name: "puddle", Run: func(b *testing.B, shape cycle.Shape) { runPuddleMap(b, shape, routes) }})
		})
	}
}

func runGroup(b *testing.B, shape cycle.Shape, routes []string) {
	g, err := pool.NewGroup(pool.GroupConfig[string, *cycle.Conn]{
		Dial:     func(ctx context.Context, _ string) (*cycle.Conn, error) { return cycle.Dial(ctx) },
		Route:    pool.Config[*cycle.Conn]{Close: (*cycle.Conn).Close, MaxConns: connsPerRoute},
		MaxConns: connsPerRoute * len(routes),
	})
	check(b, err)
	b.Cleanup(g.Close)
	timeRoutes(b, shape, routes, g.Acquire, pool.Lease[*cycle.Conn].Release)
}

func runPuddleMap(b *testing.B, shape cycle.Shape, routes []string) {
	var mu sync.Mutex
	pools := map[string]*puddle.Pool[*cycle.Conn]{}
	for _, route := range routes {
		pools[route] = cycle.NewPuddle(b, connsPerRoute)
	}
	timeRoutes(b, shape, routes, func(ctx context.Context, route string) (*puddle.Resource[*cycle.Conn], error) {
		mu.Lock()
		p := pools[route]
		mu.Unlock()
		return p.Acquire(ctx)
	}, (*puddle.Resource[*cycle.Conn]).Release)
}

func timeRoutes[H any](b *testing.B, shape cycle.Shape, routes []string, acquire func(context.Context, string) (H, error), release func(H)) {
	for _, route := range routes {
		h, err := acquire(b.Context(), route)
		check(b, err)
		release(h)
	}
	shape.Conns = 1
	cycle.Time(b, shape, func(ctx context.Context) (H, error) { return acquire(ctx, routes[rand.N(len(routes))]) }, release)
}
