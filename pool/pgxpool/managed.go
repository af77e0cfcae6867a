package pgxpool

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

var _ pool.Managed = (*Pool)(nil)

// CurrentWatermark returns the pool's present figures.
func (p *Pool) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	return onLive(p, func(live *Pool) (*wm.Watermark, error) { return live.core.CurrentWatermark(ctx) })
}

// PeakWatermark returns the maximum of each figure since ResetPeak.
func (p *Pool) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	return onLive(p, func(live *Pool) (*wm.Watermark, error) { return live.core.PeakWatermark(ctx) })
}

// ResetPeak starts a new period for PeakWatermark.
func (p *Pool) ResetPeak() { p.live().core.ResetPeak() }

// ResizePool moves the limit within [max(1, MinIdleConns), MaxCapacity], and
// returns the limit in force, which stops at [pool.MaxSize]. It stands until ResumeControl.
func (p *Pool) ResizePool(ctx context.Context, newSize int) (int, error) {
	if newSize <= int(p.maxCapacity) {
		newSize = min(newSize, pool.MaxSize)
	}
	return onLive(p, func(live *Pool) (int, error) { return live.core.ResizePool(ctx, newSize) })
}

// ResumeControl hands a limit that ResizePool set back to the controller.
func (p *Pool) ResumeControl() { p.live().core.ResumeControl() }

// ForController implements [wm.Steerable], for [wm.NewController].
func (p *Pool) ForController() wm.PoolWatermarker { return p.live().core.ForController() }

// DrainIdleConnections closes idle connections, coldest first, until at most
// targetIdle are left, and returns how many.
func (p *Pool) DrainIdleConnections(ctx context.Context, targetIdle int) (int, error) {
	return onLive(p, func(live *Pool) (int, error) { return live.core.DrainIdleConnections(ctx, targetIdle) })
}

// CircuitBreakerState returns the breaker's state.
func (p *Pool) CircuitBreakerState(ctx context.Context) (wm.CircuitState, error) {
	return onLive(p, func(live *Pool) (wm.CircuitState, error) { return live.core.CircuitBreakerState(ctx) })
}

// SetCircuitBreaker moves the breaker, whether or not [Config.Breaker] is set.
func (p *Pool) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	_, err := onLive(p, func(live *Pool) (none struct{}, _ error) { return none, live.core.SetCircuitBreaker(ctx, state) })
	return err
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

// onLive calls f on the pool that has the core, and again on the next if its group has just dropped that one.
func onLive[T any](p *Pool, f func(live *Pool) (T, error)) (T, error) {
	for {
		live := p.live()
		result, err := f(live)
		if !errors.Is(err, pool.ErrClosed) || p.live() == live {
			return result, translateError(err)
		}
	}
}
