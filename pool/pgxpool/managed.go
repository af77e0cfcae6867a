package pgxpool

import (
	"context"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

var _ pool.Managed = (*Pool)(nil)

// CurrentWatermark returns the pool's present figures.
func (p *Pool) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	return translated(p.live().core.CurrentWatermark(ctx))
}

// PeakWatermark returns the maximum of each figure since ResetPeak.
func (p *Pool) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	return translated(p.live().core.PeakWatermark(ctx))
}

// ResetPeak starts a new period for PeakWatermark.
func (p *Pool) ResetPeak() { p.live().core.ResetPeak() }

// ResizePool moves the limit within [max(1, MinIdleConns), MaxCapacity], and
// returns the limit in force, which stops at [pool.MaxSize]. It stands until ResumeControl.
func (p *Pool) ResizePool(ctx context.Context, newSize int) (int, error) {
	if newSize <= int(p.maxCapacity) {
		newSize = min(newSize, pool.MaxSize)
	}
	return translated(p.live().core.ResizePool(ctx, newSize))
}

// ResumeControl hands a limit that ResizePool set back to the controller.
func (p *Pool) ResumeControl() { p.live().core.ResumeControl() }

// ForController implements [wm.Steerable], for [wm.NewController].
func (p *Pool) ForController() wm.PoolWatermarker { return p.live().core.ForController() }

// DrainIdleConnections closes idle connections, coldest first, until at most
// targetIdle are left, and returns how many.
func (p *Pool) DrainIdleConnections(ctx context.Context, targetIdle int) (int, error) {
	return translated(p.live().core.DrainIdleConnections(ctx, targetIdle))
}

// CircuitBreakerState returns the breaker's state.
func (p *Pool) CircuitBreakerState(ctx context.Context) (wm.CircuitState, error) {
	return translated(p.live().core.CircuitBreakerState(ctx))
}

// SetCircuitBreaker moves the breaker, whether or not [Config.Breaker] is set.
func (p *Pool) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	return translateError(p.live().core.SetCircuitBreaker(ctx, state))
}

// Stats returns all that the pool counts, of which [Pool.Stat] has a part.
func (p *Pool) Stats() pool.Stats {
	p = p.live()
	s := p.core.Stats()
	if q := p.pipelined.Load(); q != nil {
		s.SharedStatements = q.common.Shared.Load()
		s.LoneStatements = q.common.Lone.Load()
		s.OverstayedStatements = q.common.Overstayed.Load()
	}
	return s
}

// Observe reports timings to o until stop is called.
func (p *Pool) Observe(o pool.Observer) (stop func()) { return p.live().core.Observe(o) }

func translated[T any](result T, err error) (T, error) { return result, translateError(err) }
