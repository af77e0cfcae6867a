package pool_test

import (
	"context"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/contract"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestWatermarkContract(t *testing.T) {
	for name, base := range map[string]pool.Config[*fakeconn.Conn]{
		"Plain":          {DisableController: true, DisableBreaker: true},
		"SlowController": {Controller: wm.Config{Sustain: time.Hour, Interval: time.Millisecond}},
		"LIFO":           {DisableController: true, LIFO: true, MaxWaiters: 10, AcquireTimeout: time.Minute},
		"Maintained":     {DisableController: true, MaxIdleTime: time.Hour, MaxLifetime: time.Hour, Heartbeat: time.Hour, LeakThreshold: time.Hour},
		"Pinged":         {DisableController: true, PingAfter: time.Nanosecond},
		"Hooked": {
			DisableController: true,
			Prepare:           func(context.Context, *fakeconn.Conn) (bool, error) { return true, nil },
			AfterRelease:      func(*fakeconn.Conn) bool { return true },
		},
	} {
		t.Run(name, func(t *testing.T) {
			contract.Run(t, func(t *testing.T, sizes contract.Sizes) contract.Pool {
				cfg := fakeconn.NewServer(t, fakeconn.Behaviour{DialTime: 100 * time.Microsecond}).Wire(base)
				cfg.MaxConns, cfg.MaxCapacity, cfg.MinIdle = sizes.MaxConns, sizes.MaxCapacity, sizes.MinIdle
				p, err := pool.New(cfg)
				if err != nil {
					t.Fatal(err)
				}
				return contract.Pool{Watermarker: p, Close: p.Close, Acquire: func(ctx context.Context) (func(), error) {
					lease, err := p.Acquire(ctx)
					return lease.Release, err
				}}
			})
		})
	}
}
