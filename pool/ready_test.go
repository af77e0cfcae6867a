package pool_test

import (
	"context"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestReadyWaitsForTheMinimumOrOneConnection(t *testing.T) {
	for want, cfg := range map[int]config{1: {}, 3: {MinIdle: 3}, 4: {MinIdle: 2, MinConns: 4}} {
		bubble(t, cfg, behaviour{DialTime: 50 * ms}, func(r *rig) {
			began := time.Now()
			r.must(r.Ready(r.Context()))
			between(r, "the wait", time.Since(began), 50*ms, 55*ms)
			r.expect(0, want, 0)
			r.equal("dials", r.seen().Dials, want)
			r.equal("acquires", r.Stats().Acquires, int64(0))
		})
	}
}

func TestAPoolWithEveryConnectionInUseIsReady(t *testing.T) {
	bubble(t, config{MaxConns: 2, MinIdle: 2}, behaviour{}, func(r *rig) {
		r.hold(2)
		r.Reset()
		r.must(r.Ready(r.within(time.Nanosecond)))
	})
}

func TestReadyOutlastsAnOutageAtAPaceThatCallersShare(t *testing.T) {
	bubble(t, config{MinIdle: 2, SweepPeriod: time.Hour}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		var probes []func() error
		for range 20 {
			probes = append(probes, meanwhile(r, func() error { return r.Ready(r.Context()) }))
		}
		r.is(r.Ready(r.within(time.Second)), context.DeadlineExceeded, fakeconn.ErrRefused)
		between(r, "dials in a second", r.seen().Dials, 9, 13)

		r.server.Set(behaviour{})
		cured := time.Now()
		for _, result := range probes {
			r.must(result())
		}
		between(r, "the wait after the cure", time.Since(cured), 0, 110*ms)
	})
}

func TestReadySaysWhyThePoolIsNot(t *testing.T) {
	bubble(t, config{}, behaviour{}, func(r *rig) {
		r.must(r.Ready(r.Context()))
		r.must(r.SetCircuitBreaker(r.Context(), wm.CircuitOpen))
		r.is(r.Ready(r.within(time.Second)), context.DeadlineExceeded, pool.ErrCircuitOpen)
		waiting := meanwhile(r, func() error { return r.Ready(r.Context()) })
		r.Close()
		r.is(waiting(), pool.ErrClosed)
		r.is(r.Ready(r.Context()), pool.ErrClosed)
	})
}
