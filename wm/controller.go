package wm

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A Controller sizes and protects one pool: it samples it, and does what a [Policy] decides.
type Controller struct {
	pool   PoolWatermarker
	policy *Policy
	emit   func(Event)
	state  State

	// These take the place of a Window, for a pool that is not a Sampler.
	peak    Watermark // as PeakWatermark last gave it
	limit   int       // as the controller last saw or set it
	pinned  bool      // the limit has moved without the controller
	resumed atomic.Bool
}

// NewController returns a controller for pool. Nothing happens until Run or
// Step is called. Its error names the field at fault.
func NewController(pool PoolWatermarker, bounds Bounds, cfg Config, hooks Hooks) (*Controller, error) {
	if pool == nil {
		return nil, errors.New("wm: the pool is nil")
	}
	policy, err := NewPolicy(bounds, cfg)
	if err != nil {
		return nil, err
	}
	if steerable, ok := pool.(Steerable); ok {
		pool = steerable.ForController()
	}
	return &Controller{pool: pool, policy: policy, emit: hooks.emitter(pool), limit: bounds.MaxConns}, nil
}

// ResumeControl is for a pool that is not a [Sampler]. The controller takes a limit that it did not
// set to be an operator's, and leaves it alone until this is called. It is safe for concurrent use.
func (c *Controller) ResumeControl() { c.resumed.Store(true) }

// Run calls Step at every Interval. It returns ctx's error or [ErrPoolClosed],
// whichever comes first; other errors go to the hooks, and it carries on.
func (c *Controller) Run(ctx context.Context) error {
	ticker := time.NewTicker(c.policy.cfg.Interval)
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

// Step samples the pool once and acts, for a caller that has its own timer. It
// returns [Decision.Next], and the pool's errors, which the hooks get too. Calls
// must not overlap, with each other or with Run.
func (c *Controller) Step(ctx context.Context) (next time.Duration, err error) {
	sample, err := c.sample(ctx)
	now := time.Now()
	if err != nil {
		return c.policy.cfg.Interval, c.reportError(ctx, Event{Time: now, Reason: "sampling the pool"}, err)
	}
	var decision Decision
	c.state, decision = c.policy.Decide(c.state, sample, now)
	for _, action := range decision.Actions {
		e := Event{Kind: action.Kind, Time: now, Reason: action.Reason, Watermark: sample.Current, State: action.State}
		report, actionErr := c.perform(ctx, action, &e)
		if actionErr != nil {
			e.Reason = fmt.Sprintf("%v, because %s", action.Kind, action.Reason)
			err = errors.Join(err, c.reportError(ctx, e, actionErr))
		} else if report {
			c.emit(e)
		}
	}
	return decision.Next, err
}

// reportError emits and returns err. It emits nothing if err only means that the controller's work is over.
func (c *Controller) reportError(ctx context.Context, e Event, err error) error {
	if ctx.Err() == nil && !errors.Is(err, ErrPoolClosed) {
		e.Kind, e.Err = EventError, err
		c.emit(e)
	}
	return err
}

func (c *Controller) sample(ctx context.Context) (s Sample, err error) {
	if s.Current, err = watermarkOf(c.pool.CurrentWatermark(ctx)); err != nil {
		return s, err
	}
	if s.Circuit, err = c.pool.CircuitBreakerState(ctx); err != nil {
		return s, err
	}
	if sampler, ok := c.pool.(Sampler); ok {
		s.Window, err = sampler.Sample(ctx)
		return s, err
	}
	peak, err := watermarkOf(c.pool.PeakWatermark(ctx))
	if err != nil {
		return s, err
	}
	// The controller may not reset the peak, but a peak that has changed was reached since the last sample.
	if peak.ActiveConnections != c.peak.ActiveConnections {
		s.Window.Peak.ActiveConnections = peak.ActiveConnections
	}
	if peak.WaitingRequests != c.peak.WaitingRequests {
		s.Window.Peak.WaitingRequests = peak.WaitingRequests
	}
	c.pinned = !c.resumed.Swap(false) && (c.pinned || s.Current.MaxConnections != c.limit)
	c.peak, c.limit, s.Window.Pinned = peak, s.Current.MaxConnections, c.pinned
	return s, nil
}

// watermarkOf guards against a pool that returns neither result.
func watermarkOf(w *Watermark, err error) (Watermark, error) {
	switch {
	case err != nil:
		return Watermark{}, err
	case w == nil:
		return Watermark{}, errors.New("wm: the pool gave neither a watermark nor an error")
	}
	return *w, nil
}

// perform does what a says, notes the count in e, and says whether there is anything to report.
func (c *Controller) perform(ctx context.Context, a Action, e *Event) (report bool, err error) {
	switch a.Kind {
	case EventWarm:
		if warmer, ok := c.pool.(Warmer); ok {
			e.Count, err = warmer.Warm(ctx, a.Count)
		}
		return e.Count > 0, err
	case EventDrain:
		if trimmer, ok := c.pool.(Trimmer); ok {
			e.Count, err = trimmer.CloseUnused(ctx, a.Count, c.policy.cfg.UnusedFor)
		} else {
			e.Count, err = c.pool.DrainIdleConnections(ctx, e.Watermark.IdleConnections-a.Count)
		}
		return e.Count > 0, err
	case EventResize:
		if e.Count, err = c.pool.ResizePool(ctx, a.Count); err == nil {
			c.limit = e.Count
		}
		return e.Count == a.Count, err
	case EventBreaker:
		if tripper, ok := c.pool.(Tripper); ok {
			_, sameListeners := c.pool.(eventSink)
			return !sameListeners, tripper.MoveBreaker(ctx, a.State, a.Reason)
		}
		return true, c.pool.SetCircuitBreaker(ctx, a.State)
	default:
		return true, nil
	}
}
