package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// control runs the watermark controller from a timer, which stops while the
// pool is at rest. Pool.mu guards it.
type control struct {
	controller *wm.Controller
	alarm      alarm
	stepping   bool
	asleep     bool  // the next loan must wake it, whether or not the alarm is set
	unused     bool  // no connection was out during the last window
	warmed     bool  // it has dialled ahead of demand
	discarded  int64 // loans that ended in Destroy or Fail, which are not throughput
}

func (p *Pool[T]) initControl() (err error) {
	if p.cfg.DisableController {
		return nil
	}
	bounds := wm.Bounds{MaxConns: p.cfg.MaxConns, MaxCapacity: p.cfg.MaxCapacity, MinIdle: p.cfg.MinIdle, MinConns: p.cfg.MinConns}
	if p.control.controller, err = wm.NewController(steering[T]{p}, bounds, p.cfg.Controller, wm.Hooks{}); err != nil {
		return fmt.Errorf("pool: Controller: %w", err)
	}
	p.control.alarm.ring, p.control.asleep = p.stepController, true
	return nil
}

// wakeController restarts the timer if anything has been asked of the pool. p.mu is held.
func (p *Pool[T]) wakeController(now instant) {
	if c := &p.control; c.asleep && (p.peakOut.Load() > 0 || p.queue.length > 0 || p.peaks.controller.ActiveConnections > 0) {
		c.asleep = false
		c.alarm.set(now, now)
	}
}

func (p *Pool[T]) stepController() {
	p.mu.Lock()
	rangTwice := p.control.stepping
	p.control.stepping, p.control.asleep = true, false
	p.unlock()
	if rangTwice {
		return
	}
	next, _ := p.control.controller.Step(p.cfg.Background) // the controller reports its own errors
	p.mu.Lock()
	defer p.unlock()
	c, now := &p.control, p.clock.now()
	c.stepping = false
	c.alarm.clear()
	if p.gate.has(closed) {
		return
	}
	if next > 0 {
		c.alarm.set(now, after(now, max(next, p.share.stepPause())))
	}
	c.asleep = next == 0 || c.unused
}

// expendable returns how many connections idle expiry may close: all but the
// headroom that Warm would open again. p.mu is held.
func (p *Pool[T]) expendable(now instant) int {
	if !p.control.warmed {
		return len(p.slots)
	}
	used := 0
	for _, s := range p.slots {
		if s.tenant != nil && s.unusedFor(now) < p.cfg.MaxIdleTime {
			used++
		}
	}
	return int(p.open.Load()) - p.cfg.Controller.WarmSize(used)
}

// heldOpen says whether an operator opened the breaker. p.mu is held.
func (p *Pool[T]) heldOpen() bool {
	return p.circuit.state == wm.CircuitOpen && errors.Is(p.circuit.cause, errOpenedByHand)
}

// steering is the pool as its own controller sees it. The controller reports
// what it does, with its reasons, and never overrules an operator.
type steering[T any] struct{ *Pool[T] }

var _ interface {
	wm.Sampler
	wm.Warmer
	wm.Trimmer
	wm.Tripper
} = steering[struct{}]{}

func (p steering[T]) Sample(ctx context.Context) (wm.Window, error) {
	if err := p.enter(ctx); err != nil {
		return wm.Window{}, err
	}
	defer p.unlock()
	p.foldPeaks()
	window := wm.Window{
		Peak:         p.peaks.controller,
		Opening:      len(p.dialer.inFlight),
		Completions:  p.acquires() - int64(p.active()) - p.control.discarded,
		Timeouts:     p.totals.Timeouts,
		DialFailures: p.totals.DialFailures,
		Pinned:       p.pinned,
		HeldOpen:     p.heldOpen(),
	}
	p.control.unused = window.Peak.ActiveConnections == 0 && window.Peak.WaitingRequests == 0
	p.peaks.controller = wm.Watermark{}
	return window, nil
}

func (p steering[T]) ResizePool(ctx context.Context, newSize int) (int, error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	defer p.unlock()
	if p.pinned {
		return p.limit, nil
	}
	err := p.resize(newSize)
	return p.limit, err
}

func (p steering[T]) MoveBreaker(ctx context.Context, state wm.CircuitState, reason string) error {
	if err := p.enter(ctx); err != nil {
		return err
	}
	defer p.unlock()
	if p.heldOpen() {
		return nil
	}
	return p.setCircuit(state, errors.New("opened by the watermark controller: "+reason))
}

func (p steering[T]) Warm(ctx context.Context, n int) (started int, err error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	defer p.unlock()
	for now := p.clock.now(); started < n && p.dialAhead(now) != nil; started++ {
		p.control.warmed = true
	}
	return started, nil
}

func (p steering[T]) CloseUnused(ctx context.Context, n int, unusedFor time.Duration) (int, error) {
	if err := p.enter(ctx); err != nil {
		return 0, err
	}
	defer p.unlock()
	return p.retireUnused(n, unusedFor, p.clock.now()), nil
}

// EmitEvent puts the controller's event in line with the pool's own. It leaves
// out one that nobody would read, or thousands of routes would fill the backlog.
func (p steering[T]) EmitEvent(e wm.Event) {
	e.Pool = p.cfg.Name
	if p.cfg.OnEvent != nil || e.Logged(p.cfg.Logger) {
		p.env.events.Emit(e)
	}
}
