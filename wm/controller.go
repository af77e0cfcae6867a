package wm

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A Controller sizes and protects one pool.
type Controller struct {
	pool   PoolWatermarker
	cfg    Config
	events *Notifier
}

// NewController returns a controller for pool. Its error names the field at fault.
func NewController(pool PoolWatermarker, bounds Bounds, cfg Config, hooks Hooks) (*Controller, error) {
	bounds.MaxCapacity = cmp.Or(bounds.MaxCapacity, bounds.MaxConns)
	if err := cmp.Or(bounds.validate(), cfg.Validate()); err != nil {
		return nil, err
	}
	return &Controller{pool: pool, cfg: cfg.withDefaults(), events: NewNotifier(hooks)}, nil
}

// Run calls Step at every Interval until ctx ends or the pool closes.
func (c *Controller) Run(ctx context.Context) error {
	ticker := time.NewTicker(c.cfg.Interval)
	defer ticker.Stop()
	for {
		if _, err := c.Step(ctx); errors.Is(err, ErrPoolClosed) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}

// Step samples the pool once, and returns when it wants to be called again.
func (c *Controller) Step(ctx context.Context) (next time.Duration, err error) {
	_, err = c.pool.CurrentWatermark(ctx)
	return c.cfg.Interval, err
}
