package pool

import (
	"context"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/wm"
)

// Shard gives each processor its own hints, as a run of collisions would. If ending
// is set, the next release goes back to one hint.
func (p *Pool[T]) Shard(ending bool) { p.slots.ShardWithoutTimer(ending) }

// Sample takes the controller's sample.
func (p *Pool[T]) Sample() (wm.Window, error) { return p.controller.Sample(context.Background()) }

// WatchController fails the run if two steps of the controller overlap, which
// would be a data race on its state. The pool must be unused so far.
func (p *Pool[T]) WatchController() (err error) {
	bounds := wm.Bounds{MaxConns: p.cfg.MaxConns}
	p.controller.steps, err = wm.NewController(&loneSampler[T]{controller: &p.controller}, bounds, p.cfg.Controller, wm.Hooks{Logger: p.cfg.Logger})
	return err
}

// A step begins with CurrentWatermark, and is still running when Sample returns.
type loneSampler[T any] struct {
	*controller[T]
	inStep bool
}

func (s *loneSampler[T]) CurrentWatermark(ctx context.Context) (now *wm.Watermark, err error) {
	if s.inStep {
		sched.Failf("two steps of the controller overlap")
	}
	s.inStep = true
	return s.controller.CurrentWatermark(ctx)
}

func (s *loneSampler[T]) Sample(ctx context.Context) (wm.Window, error) {
	defer func() { s.inStep = false }()
	return s.controller.Sample(ctx)
}

// CapLoans moves the limit as the controller does.
func (p *Pool[T]) CapLoans(limit int) error {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	return p.resize(limit, true)
}
