package pool_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// scatter leaves n connections idle in the hints of as many processors as will take part.
func (r *rig) scatter(n int) {
	leases := r.hold(n)
	r.Shard()
	var wg sync.WaitGroup
	for _, l := range leases {
		wg.Go(l.Release)
	}
	wg.Wait()
}

func TestAHintNeverOwnsAConnection(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for name, check := range map[string]func(*rig){
		"Acquire":     func(r *rig) { r.hold(20); r.equal("dials", r.seen().Dials, 20) },
		"AcquireIdle": func(r *rig) { all := r.AcquireIdle(r.Context()); releaseAll(all); r.equal("leases", len(all), 20) },
		"Watermark":   func(r *rig) { r.expect(0, 20, 0) },
		"Drain":       func(r *rig) { r.drain(1); r.expect(0, 1, 0) },
		"Resize":      func(r *rig) { r.resize(2); r.expect(0, 2, 0) },
		"Expiry":      func(r *rig) { r.pass(2 * time.Second); r.expect(0, 0, 0) },
		"Peak":        func(r *rig) { r.ResetPeak(); r.warm(3); r.equal("peak", r.Stats().Peak.ActiveConnections, 3) },
		"ReleasedLast": func(r *rig) {
			r.pass(10 * ms)
			want := r.warm(3)[2]
			r.equal("connection", meanwhile(r, r.take)().Value().ID, want.ID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 30, MaxIdleTime: time.Second}, behaviour{}, func(r *rig) {
				r.scatter(20)
				check(r)
			})
		})
	}
}

func TestTheSurplusAgesThoughContentionComesAndGoes(t *testing.T) {
	bubble(t, config{MaxConns: 30, MaxIdleTime: time.Second}, behaviour{}, func(r *rig) {
		r.scatter(30)
		for range 30 {
			r.Shard()
			load.Start(time.Second).Callers(r.Context(), 2, 0, 100*ms, r.query(10*ms))
		}
		between(r, "connections", r.seen().Open(), 2, 10)
	})
}
