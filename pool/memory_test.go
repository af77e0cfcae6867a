package pool_test

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/pool"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// In real time a slow run would also count second connections, and the goroutines of timers that fired together.
func TestMemoryFollowsTheConnectionsOpenedNotTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const routes, most = 5000, 40 << 20
		before := liveHeap()
		g, err := pool.NewGroup(pool.GroupConfig[int, int]{
			MaxConns: 10_000,
			Dial:     func(_ context.Context, route int) (int, error) { return route, nil },
			Route:    pool.Config[int]{Close: func(int) error { return nil }, Logger: slog.New(slog.DiscardHandler)},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		for route := range routes {
			l, err := g.Acquire(t.Context(), route)
			if err != nil {
				t.Fatal(err)
			}
			l.Release()
			synctest.Wait()
		}
		used := liveHeap() - before
		if t.Logf("%d routes take %.1f MB", routes, float64(used)/(1<<20)); used > most {
			t.Errorf("that is over %d MB", most>>20)
		}
	})
}

func TestAPoolWithTheLargestLimitIsCheapToMake(t *testing.T) {
	const pools, mostEach = 1000, 8 << 10
	before := liveHeap()
	for range pools {
		p, err := pool.New(pool.Config[int]{
			Dial: func(context.Context) (int, error) { return 0, nil }, Close: func(int) error { return nil }, MaxConns: pool.MaxSize,
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(p.Close)
	}
	each := (liveHeap() - before) / pools
	if t.Logf("each takes %d bytes", each); each > mostEach {
		t.Errorf("that is over %d", mostEach)
	}
}
