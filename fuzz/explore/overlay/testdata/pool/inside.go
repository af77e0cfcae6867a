package pool

import (
	"context"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/wm"
)

// Spread gives each processor its own hints, as a run of collisions would. If
// fade is set, the next release gathers them again.
func (p *Pool[T]) Spread(fade bool) {
	p.gate.set(spread|hasSpread, true)
	p.gate.set(fading, fade)
}

// WatchController fails the run if two steps of the controller overlap, which
// would be a data race on its state. The pool must be unused so far.
func (p *Pool[T]) WatchController() (err error) {
	bounds := wm.Bounds{MaxConns: p.cfg.MaxConns}
	p.control.controller, err = wm.NewController(&loneSampler[T]{steering: steering[T]{p}}, bounds, p.cfg.Controller, wm.Hooks{Logger: p.cfg.Logger})
	return err
}

// A step begins with CurrentWatermark, and is still running when Sample returns.
type loneSampler[T any] struct {
	steering[T]
	stepping bool
}

func (s *loneSampler[T]) CurrentWatermark(ctx context.Context) (now *wm.Watermark, err error) {
	if s.stepping {
		sched.Failf("two steps of the controller overlap")
	}
	s.stepping = true
	return s.steering.CurrentWatermark(ctx)
}

func (s *loneSampler[T]) Sample(ctx context.Context) (wm.Window, error) {
	defer func() { s.stepping = false }()
	return s.steering.Sample(ctx)
}
