package sqlpool

import (
	"context"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

var _ pool.Managed = (*Pool)(nil)

// CurrentWatermark returns the pool's present figures.
func (p *Pool) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	return p.core.CurrentWatermark(ctx)
}

// PeakWatermark returns the maximum of each figure since ResetPeak.
func (p *Pool) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	return p.core.PeakWatermark(ctx)
}

// ResetPeak starts a new period for PeakWatermark.
func (p *Pool) ResetPeak() { p.core.ResetPeak() }

// ResizePool moves the limit within [max(1, MinIdle), MaxCapacity], and returns the limit in force.
// It stands until ResumeControl.
func (p *Pool) ResizePool(ctx context.Context, newSize int) (int, error) {
	return p.core.ResizePool(ctx, newSize)
}

// ResumeControl hands a limit that ResizePool set back to the controller.
func (p *Pool) ResumeControl() { p.core.ResumeControl() }

// ForController implements [wm.Steerable], for [wm.NewController].
func (p *Pool) ForController() wm.PoolWatermarker { return p.core.ForController() }

// DrainIdleConnections closes idle connections, coldest first, until at most
// targetIdle are left, and returns how many.
func (p *Pool) DrainIdleConnections(ctx context.Context, targetIdle int) (int, error) {
	return p.core.DrainIdleConnections(ctx, targetIdle)
}

// CircuitBreakerState returns the breaker's state.
func (p *Pool) CircuitBreakerState(ctx context.Context) (wm.CircuitState, error) {
	return p.core.CircuitBreakerState(ctx)
}

// SetCircuitBreaker moves the breaker, whether or not [Config.Breaker] is set.
func (p *Pool) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	return p.core.SetCircuitBreaker(ctx, state)
}

// Stats returns the pool's present figures and running totals. Those of the DB
// show only the connections in use.
func (p *Pool) Stats() pool.Stats { return p.core.Stats() }

// Observe reports timings to o until stop is called.
func (p *Pool) Observe(o pool.Observer) (stop func()) { return p.core.Observe(o) }
