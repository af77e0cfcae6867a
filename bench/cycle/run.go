package cycle

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	latencyPass = 300 * time.Millisecond
	bundleSize  = 16
)

// A Subject is a pool under test. Run times one with the shape's number of connections.
type Subject struct {
	Name string
	Run  func(b *testing.B, shape Shape)
}

// RunAll times every subject on every shape.
func RunAll(b *testing.B, shapes []Shape, subjects ...Subject) {
	for _, shape := range shapes {
		for _, subject := range subjects {
			b.Run("shape="+shape.Name+"/pool="+subject.Name, func(b *testing.B) {
				if shape.Procs > 0 {
					defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(shape.Procs))
				}
				subject.Run(b, shape)
			})
		}
	}
}

// Time runs b.N cycles on a pool whose handles are of type H, with all its
// connections open. Each caller has a context of its own, with a deadline.
func Time[H any](b *testing.B, shape Shape, acquire func(context.Context) (H, error), release func(H)) {
	b.Helper()
	warm := caller[H]{b, Shape{Together: shape.Conns}, acquire, release}
	warm.run(b.Context(), shape.Conns)

	// Work is shared out in batches, so that a pool gains nothing by starving some callers.
	var left atomic.Int64
	left.Store(int64(b.N))
	unit := max(1, shape.Together)
	if shape.Relay {
		unit = bundleSize
	}
	batch := int64(unit * max(1, min(1024, b.N/unit/shape.Callers/64)))
	b.ReportAllocs()
	b.ResetTimer()
	inParallel(b, shape, func(ctx context.Context, _ int) {
		c := caller[H]{b, shape, acquire, release}
		for n := left.Add(-batch) + batch; n > 0; n = left.Add(-batch) + batch {
			c.run(ctx, int(min(n, batch)))
		}
	})
	b.StopTimer()

	waits := make([]histogram, shape.Callers)
	pass, start := min(latencyPass, b.Elapsed()), time.Now()
	inParallel(b, shape, func(ctx context.Context, i int) {
		c := caller[H]{b, shape, func(ctx context.Context) (H, error) {
			asked := time.Since(start)
			h, err := acquire(ctx)
			waits[i].add(time.Since(start) - asked)
			return h, err
		}, release}
		for more := true; more; more = time.Since(start) < pass {
			c.run(ctx, int(batch))
		}
	})
	for i := range waits[1:] {
		waits[0].merge(&waits[i+1])
	}
	b.ReportMetric(float64(waits[0].quantile(0.5)), "p50-ns")
	b.ReportMetric(float64(waits[0].quantile(0.99)), "p99-ns")
	b.ReportMetric(float64(waits[0].quantile(0.999)), "p99.9-ns")
	b.ReportMetric(float64(waits[0].worst), "worst-ns")
}

func inParallel(b *testing.B, shape Shape, run func(ctx context.Context, i int)) {
	var wg sync.WaitGroup
	for i := range shape.Callers {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			defer cancel()
			if shape.Context != nil {
				ctx = shape.Context(ctx)
			}
			run(ctx, i)
		})
	}
	wg.Wait()
}

type caller[H any] struct {
	b       *testing.B
	shape   Shape
	acquire func(context.Context) (H, error)
	release func(H)
}

func (c *caller[H]) run(ctx context.Context, n int) {
	var err error
	switch {
	case c.shape.Relay:
		err = c.relay(ctx, n)
	case c.shape.Together > 0:
		err = c.together(ctx, n)
	default:
		err = c.singly(ctx, n)
	}
	if err != nil {
		c.b.Error(err)
	}
}

func (c *caller[H]) singly(ctx context.Context, n int) error {
	acquire, release, holding, after := c.acquire, c.release, c.shape.Holding, c.shape.After
	for range n {
		h, err := acquire(ctx)
		if err != nil {
			return err
		}
		if holding != nil {
			holding()
		}
		release(h)
		if after != nil {
			after()
		}
	}
	return nil
}

func (c *caller[H]) together(ctx context.Context, n int) (err error) {
	held := make([]H, c.shape.Together)
	for ; n > 0; n -= len(held) {
		for i := range held {
			if held[i], err = c.acquire(ctx); err != nil {
				return err
			}
		}
		for _, h := range held {
			c.release(h)
		}
	}
	return nil
}

// relay passes handles on in small bundles, so that the channel is not what is timed.
func (c *caller[H]) relay(ctx context.Context, n int) (err error) {
	bundles := make(chan [bundleSize]H, c.shape.Conns/bundleSize-2)
	var releaser sync.WaitGroup
	defer releaser.Wait()
	defer close(bundles)
	releaser.Go(func() {
		for bundle := range bundles {
			for _, h := range bundle {
				c.release(h)
			}
		}
	})
	for ; n > 0; n -= bundleSize {
		var bundle [bundleSize]H
		for i := range bundle {
			if bundle[i], err = c.acquire(ctx); err != nil {
				return err
			}
		}
		bundles <- bundle
	}
	return nil
}
