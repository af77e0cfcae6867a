package pool_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark-pool/tidemark/pool"
)

func TestACapOnLoansClosesNothing(t *testing.T) {
	bubble(t, config{MaxConns: 6}, behaviour{}, func(r *rig) {
		held := r.hold(6)
		callers := r.askMany(3)
		r.must(r.CapLoans(2))
		releaseAll(held[:4])
		r.expect(2, 4, 3)
		_, err := r.TryAcquire(r.Context())
		r.is(err, pool.ErrNoneIdle)

		held[4].Release()
		r.equal("the first waiter is served", callers[0].served(), true)
		r.expect(2, 4, 2)

		r.must(r.CapLoans(5))
		r.expect(4, 2, 0)
		r.take()
		last := r.ask()
		r.expect(5, 1, 1)
		r.equal("dials", r.Stats().Dials, int64(6))

		r.resize(5)
		r.expect(5, 0, 1)
		last.cancel()
	})
}

func TestACapOnLoansHoldsUnderRaces(t *testing.T) {
	r := newRig(t, config{MaxConns: 8}, behaviour{})
	r.warm(8)
	r.must(r.CapLoans(2))
	var out atomic.Int32
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			for range 3000 {
				l, err := r.Acquire(t.Context())
				if n := out.Add(1); err != nil || n > 2 {
					t.Errorf("%d loans are out, and the error is %v", n, err)
				}
				_, _ = r.CurrentWatermark(t.Context())
				out.Add(-1)
				l.Release()
			}
		})
	}
	wg.Wait()
	r.equal("idle", r.Stats().IdleConnections, 8)
}
