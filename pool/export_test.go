package pool

import (
	"context"

	"github.com/tidemark-pool/tidemark/wm"
)

// Shard does what contention does only by chance: it gives each processor its own hints for a moment.
func (p *Pool[T]) Shard() { p.slots.Shard() }

// CapLoans moves the limit as the controller does.
func (p *Pool[T]) CapLoans(limit int) error {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	return p.resize(limit, true)
}

// AfterEachSample calls f in each of the controller's steps, between its sample and its decision.
func (p *Pool[T]) AfterEachSample(f func()) (err error) {
	bounds := wm.Bounds{MaxConns: p.cfg.MaxConns, MaxCapacity: p.cfg.MaxCapacity}
	p.controller.steps, err = wm.NewController(afterSample[T]{builtIn[T]{&p.controller}, f}, bounds, p.cfg.Controller, wm.Hooks{})
	return err
}

type afterSample[T any] struct {
	builtIn[T]
	f func()
}

func (a afterSample[T]) Sample(ctx context.Context) (wm.Window, error) {
	defer a.f()
	return a.builtIn.Sample(ctx)
}
