package bench_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/pool"
)

type corePool = pool.Pool[*cycle.Conn]

var quiet = slog.New(slog.DiscardHandler)

// check is called inside timed loops, so it must cost nothing on success. Helper takes 100 ns.
func check(b *testing.B, err error) { //nolint:thelper // see above
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// fill opens n connections and leaves them idle.
func fill(b *testing.B, p *corePool, n int) {
	b.Helper()
	leases := make([]pool.Lease[*cycle.Conn], n)
	for i := range leases {
		var err error
		leases[i], err = p.Acquire(b.Context())
		check(b, err)
	}
	for _, l := range leases {
		l.Release()
	}
}

// What an operator does to a pool, at each size.
func BenchmarkOperate(b *testing.B) {
	ops := []struct {
		name    string
		empties bool
		run     func(ctx context.Context, p *corePool, size int) error
	}{
		{"watermark", false, func(ctx context.Context, p *corePool, _ int) error { _, err := p.CurrentWatermark(ctx); return err }},
		{"stats", false, func(_ context.Context, p *corePool, _ int) error { p.Stats(); return nil }},
		{"resize", false, func(ctx context.Context, p *corePool, size int) error {
			_, err := p.ResizePool(ctx, size+rand.N(2))
			return err
		}},
		{"drain", true, func(ctx context.Context, p *corePool, _ int) error {
			_, err := p.DrainIdleConnections(ctx, 0)
			return err
		}},
	}
	for _, op := range ops {
		for _, size := range sizes {
			b.Run(fmt.Sprintf("op=%s/conns=%d", op.name, size), func(b *testing.B) {
				p := cycle.NewCore(b, pool.Config[*cycle.Conn]{MaxConns: size, MaxCapacity: size + 1, Logger: quiet})
				fill(b, p, size)
				var spent time.Duration
				for b.Loop() {
					if !op.empties {
						check(b, op.run(b.Context(), p, size))
						continue
					}
					start := time.Now()
					check(b, op.run(b.Context(), p, size))
					spent += time.Since(start)
					fill(b, p, size)
				}
				if op.empties {
					b.ReportMetric(float64(spent)/float64(b.N), "ns/op")
				}
			})
		}
	}
}

// From New until the minimum is open, and from Close until all is closed.
func BenchmarkStartAndClose(b *testing.B) {
	for _, size := range sizes {
		b.Run(fmt.Sprint("conns=", size), func(b *testing.B) {
			var closing time.Duration
			for b.Loop() {
				p, err := pool.New(pool.Config[*cycle.Conn]{Dial: cycle.Dial, Close: (*cycle.Conn).Close, MaxConns: size, MinIdle: size})
				check(b, err)
				fill(b, p, size)
				start := time.Now()
				p.Close()
				closing += time.Since(start)
			}
			b.ReportMetric(float64(b.Elapsed()-closing)/float64(b.N), "start-ns")
			b.ReportMetric(float64(closing)/float64(b.N), "close-ns")
		})
	}
}

// The memory that a waiter takes, its goroutine and context included, and the
// time to cancel one, in random order.
func BenchmarkWaiters(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("waiters=", n), func(b *testing.B) {
			p := cycle.NewCore(b, pool.Config[*cycle.Conn]{MaxConns: 1})
			only, err := p.Acquire(b.Context())
			check(b, err)
			defer only.Release()
			var cancelling time.Duration
			var bytes uint64
			for b.Loop() {
				before := memoryInUse()
				var callers sync.WaitGroup
				cancels := make([]context.CancelFunc, n)
				for _, i := range rand.Perm(n) {
					var ctx context.Context
					ctx, cancels[i] = context.WithCancel(context.Background())
					callers.Go(func() { _, _ = p.Acquire(ctx) })
				}
				for p.Stats().WaitingRequests < n {
					runtime.Gosched()
				}
				bytes = max(bytes, max(memoryInUse(), before)-before)
				start := time.Now()
				for _, cancel := range cancels {
					cancel()
				}
				callers.Wait()
				cancelling += time.Since(start)
			}
			b.ReportMetric(float64(cancelling)/float64(b.N*n), "ns/op")
			b.ReportMetric(float64(bytes)/float64(n), "B/waiter")
		})
	}
}

func memoryInUse() uint64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc + m.StackInuse
}
