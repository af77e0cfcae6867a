package pool

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/peak"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// ForController implements [wm.Steerable], for [wm.NewController]. A pool has room for one
// controller. If it runs its own, another sees it as an operator does.
func (p *Pool[T]) ForController() wm.PoolWatermarker {
	if p.cfg.DisableController {
		return &p.controller
	}
	return p
}

// A controller runs the watermark controller of package wm from a timer, which stops while
// the pool is at rest. Its exported methods are the pool as the watermark controller sees it.
// Unlike the pool's own they emit no events, since the watermark controller reports what it
// does, and they never overrule an operator.
type controller[T any] struct {
	wm.PoolWatermarker // the pool's own methods, except where one below replaces it

	pool              *Pool[T]
	steps             *wm.Controller // nil if it is switched off
	lowMark, highMark float64
	pinned            atomic.Bool // an operator set the limit
	atRest            atomic.Bool // the last sample saw no caller
	holdsSeen         uint64      // how many timed loans the samples have covered

	// Pool.mu guards these.
	alarm    clock.Alarm
	stepping bool
	again    bool // a sample was asked for during the step, whose own may be too old
	asleep   bool // the next loan must wake it, whether or not the alarm is set
	warmed   bool // it has dialled ahead of demand
}

var _ interface {
	wm.Sampler
	wm.Warmer
	wm.Trimmer
	wm.Tripper
} = (*controller[struct{}])(nil)

func (c *controller[T]) init(p *Pool[T]) (err error) {
	c.PoolWatermarker, c.pool = p, p
	if p.cfg.DisableController {
		return nil
	}
	bounds := wm.Bounds{MaxConns: p.cfg.MaxConns, MaxCapacity: p.cfg.MaxCapacity, MinIdle: p.cfg.MinIdle, MinConns: p.cfg.MinConns}
	cfg := p.cfg.Controller
	if err := cfg.Validate(); err != nil {
		return err
	}
	if p.cfg.DisableBreaker {
		cfg.TripOnTimeouts, cfg.TripOnQueue, cfg.TripOnSpike, cfg.TripOnSwings = false, false, 0, 0
	}
	c.steps, err = wm.NewController(builtIn[T]{c}, bounds, cfg, wm.Hooks{})
	c.lowMark, c.highMark = p.cfg.Controller.Marks()
	c.alarm.Func, c.asleep = c.step, true
	return err
}

// wake restarts the timer if anything has been asked of the pool. Low waiters do not count until they
// are served, or a step that disregards them would sleep and be woken for ever. It needs Pool.mu.
func (c *controller[T]) wake(now clock.Instant) {
	if c.asleep && (c.pool.gauges.sawUse(peak.Controller) || c.pool.queue.Len() > c.pool.queue.TotalsOf(waitq.Low).Waiting) {
		c.stepSoon(now)
	}
}

// stepSoon has the built-in controller, if there is one, take a sample at once. It needs Pool.mu.
func (c *controller[T]) stepSoon(now clock.Instant) {
	if c.steps != nil {
		c.asleep, c.again = false, c.stepping
		c.alarm.Set(now, now)
	}
}

// step is called by the timer. The lock is not held while the watermark controller samples and decides.
func (c *controller[T]) step() {
	p := c.pool
	p.mu.Lock()
	calledTwice := c.stepping
	c.stepping, c.asleep = true, false
	p.balanceAndUnlock()
	if calledTwice {
		return
	}
	next, _ := c.steps.Step(p.cfg.Background) // it reports its own errors

	p.mu.Lock()
	defer p.balanceAndUnlock()
	c.stepping = false
	c.alarm.Clear()
	if p.gate.has(closed) {
		return
	}
	now := p.clock.Now()
	if next > 0 {
		c.alarm.Set(now, clock.After(now, max(next, p.share.ControllerPause())))
	}
	c.asleep = next == 0 || c.atRest.Load()
	if c.again {
		c.stepSoon(now)
	}
}

// warmSize returns how many connections idle expiry must leave open, because the watermark
// controller would only open them again. It needs Pool.mu.
func (c *controller[T]) warmSize(now clock.Instant) int {
	if !c.warmed {
		return 0
	}
	p, used := c.pool, 0
	for s := range p.slots.Occupied {
		if s.Data.conn.unusedFor(now) < p.cfg.MaxIdleTime {
			used++
		}
	}
	return p.cfg.Controller.WarmSize(used)
}

// Sample takes no lock. It reads atomic counters, and no slot that has been unused since the last sample.
func (c *controller[T]) Sample(ctx context.Context) (wm.Window, error) {
	p := c.pool
	if err := p.gate.checkOpen(ctx); err != nil {
		return wm.Window{}, err
	}
	window := wm.Window{
		Peak:         p.gauges.restartPeak(peak.Controller),
		Opening:      p.dials.Opening(),
		LowWaiting:   p.queue.LowWaiting(),
		Completions:  p.slots.LoansEnded() - p.counters.unlent.Load() - p.counters.discarded.Load(),
		Discards:     p.counters.discarded.Load(),
		Timeouts:     p.counters.timeouts.Load(),
		DialFailures: p.dials.Failures(),
		Pinned:       c.pinned.Load(),
		HeldOpen:     p.circuit.HeldOpen(),
	}
	window.Holds, c.holdsSeen = p.holds.Since(c.holdsSeen)
	p.startSampling()
	c.atRest.Store(window.Peak.ActiveConnections == 0 && window.Peak.WaitingRequests == 0)
	return window, nil
}

func (c *controller[T]) ResizePool(ctx context.Context, newSize int) (int, error) {
	p := c.pool
	if err := p.lockIfOpen(ctx); err != nil {
		return 0, err
	}
	defer p.balanceAndUnlock()
	if c.pinned.Load() {
		return p.limit, nil
	}
	err := p.resize(newSize, true)
	return p.limit, err
}

func (c *controller[T]) MoveBreaker(ctx context.Context, state wm.CircuitState, reason string) error {
	p := c.pool
	if err := p.lockIfOpen(ctx); err != nil {
		return err
	}
	defer p.balanceAndUnlock()
	if p.circuit.HeldOpen() {
		return nil
	}
	if p.cfg.DisableBreaker {
		return errors.New("pool: the breaker is switched off")
	}
	return p.circuit.Set(state, errors.New("opened by the watermark controller: "+reason))
}

func (c *controller[T]) Warm(ctx context.Context, n int) (started int, err error) {
	p := c.pool
	if err := p.lockIfOpen(ctx); err != nil {
		return 0, err
	}
	defer p.balanceAndUnlock()
	for now := p.clock.Now(); started < n && p.dialAhead(now) != nil; started++ {
		c.warmed = true
	}
	return started, nil
}

func (c *controller[T]) CloseUnused(ctx context.Context, n int, unusedFor time.Duration) (int, error) {
	p := c.pool
	if err := p.lockIfOpen(ctx); err != nil {
		return 0, err
	}
	defer p.balanceAndUnlock()
	return p.closeUnused(n, unusedFor, p.clock.Now()), nil
}

// builtIn is the pool as its own watermark controller sees it, whose events go to the pool's listeners.
type builtIn[T any] struct{ *controller[T] }

// EmitEvent puts the watermark controller's event in line with the pool's own.
func (c builtIn[T]) EmitEvent(e wm.Event) {
	e.Pool = c.pool.events.name
	c.pool.env.events.emitIfRead(e)
}
