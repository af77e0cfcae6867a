package bench_test

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// BenchmarkReleaseWhenBusy times a Release that hands its connection to a waiter, on one
// processor that other goroutines keep busy.
func BenchmarkReleaseWhenBusy(b *testing.B) {
	for name, after := range map[string]time.Duration{"blocks": 0, "computes": time.Millisecond} {
		b.Run("releaser="+name, func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			p, err := pool.New(pool.Config[int]{
				Dial: func(context.Context) (int, error) { return 0, nil }, Close: func(int) error { return nil }, MaxConns: 1,
			})
			check(b, err)
			defer p.Close()
			ctx, cancel := context.WithCancel(b.Context())
			var others sync.WaitGroup
			defer others.Wait()
			defer cancel()
			for range 4 {
				others.Go(func() {
					for ctx.Err() == nil {
					}
				})
				others.Go(func() {
					for l, err := p.Acquire(ctx); err == nil; l, err = p.Acquire(ctx) {
						time.Sleep(100 * time.Microsecond)
						l.Release()
					}
				})
			}

			var took []time.Duration
			for b.Loop() {
				l, err := p.Acquire(ctx)
				check(b, err)
				time.Sleep(100 * time.Microsecond)
				start := time.Now()
				l.Release()
				took = append(took, time.Since(start))
				for time.Since(start) < after {
				}
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(took[len(took)/2]), "p50-ns")
			b.ReportMetric(float64(took[len(took)*9/10]), "p90-ns")
		})
	}
}
