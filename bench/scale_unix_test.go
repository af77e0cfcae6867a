//go:build unix

package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/pool"
)

// The processor time of a loan in a saturated pool, which should not grow with the pool. The run
// is long enough for the controller to cap the loans. In the "low" rows, half of the callers are Low.
func BenchmarkScale(b *testing.B) {
	for _, conns := range []int{500, 5000} {
		for name, lowShare := range map[string]float64{"default": 0, "low": 0.5} {
			b.Run(fmt.Sprintf("conns=%d/pool=%s", conns, name), func(b *testing.B) {
				p := cycle.NewCore(b, pool.Config[*cycle.Conn]{MaxConns: conns})
				saturate(b, 10*conns, lowShare, func(ctx context.Context) (func(), error) {
					l, err := p.Acquire(ctx)
					return l.Release, err
				})
			})
		}
		b.Run(fmt.Sprintf("conns=%d/pool=puddle", conns), func(b *testing.B) {
			p := cycle.NewPuddle(b, conns)
			saturate(b, 10*conns, 0, func(ctx context.Context) (func(), error) {
				r, err := p.Acquire(ctx)
				return r.Release, err
			})
		})
	}
}

func saturate(b *testing.B, callers int, lowShare float64, acquire func(context.Context) (release func(), err error)) {
	b.Helper()
	const hold, lasts = 100 * time.Millisecond, 16 * time.Second
	var loans atomic.Int64
	before := processorTime(b)
	for b.Loop() {
		ctx, stop := context.WithCancel(b.Context())
		time.AfterFunc(lasts, stop)
		var running sync.WaitGroup
		for i := range callers {
			ctx := ctx
			if float64(i) < lowShare*float64(callers) {
				ctx = pool.WithPriority(ctx, pool.Low)
			}
			running.Go(func() {
				for release, err := acquire(ctx); err == nil; release, err = acquire(ctx) {
					time.Sleep(hold/2 + rand.N(hold))
					release()
					loans.Add(1)
				}
			})
		}
		running.Wait()
	}
	b.ReportMetric(float64(processorTime(b)-before)/float64(loans.Load()), "ns/op")
}
