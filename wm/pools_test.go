package wm_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// A plainPool keeps the contract and no more, and shares nothing with
// Tidemark's pools. Its connections open at once, and only a hand moves its breaker.
type plainPool struct {
	mu                  sync.Mutex
	limit, open, demand int
	peak                wm.Watermark
	circuit             wm.CircuitState
	err                 error // of every method
	resizeErr           error
}

// mark settles the pool and returns its figures. mu is held.
func (p *plainPool) mark() wm.Watermark {
	demand := p.demand
	if p.circuit == wm.CircuitOpen {
		demand = 0
	}
	active := min(demand, p.limit)
	p.open = min(max(p.open, active), p.limit)
	w := wm.Watermark{
		ActiveConnections: active, IdleConnections: p.open - active, WaitingRequests: demand - active,
		MaxConnections: p.limit, UtilizationPercent: 100 * float64(active) / float64(p.limit),
	}
	p.peak.ActiveConnections = max(p.peak.ActiveConnections, active)
	p.peak.WaitingRequests = max(p.peak.WaitingRequests, w.WaitingRequests)
	return w
}

func (p *plainPool) edit(change func()) wm.Watermark {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	return p.mark()
}

func (p *plainPool) call(ctx context.Context, f func() error) (err error) {
	p.edit(func() {
		if err = ctx.Err(); err == nil {
			err = p.err
		}
		if err == nil {
			err = f()
		}
	})
	return err
}

func (p *plainPool) CurrentWatermark(ctx context.Context) (*wm.Watermark, error) {
	var w wm.Watermark
	return &w, p.call(ctx, func() error { w = p.mark(); return nil })
}

func (p *plainPool) PeakWatermark(ctx context.Context) (*wm.Watermark, error) {
	var w wm.Watermark
	return &w, p.call(ctx, func() error { w = p.peak; return nil })
}

func (p *plainPool) ResizePool(ctx context.Context, newSize int) (limit int, err error) {
	err = p.call(ctx, func() error {
		if p.resizeErr == nil {
			p.limit = newSize
		}
		limit = p.limit
		return p.resizeErr
	})
	return limit, err
}

func (p *plainPool) DrainIdleConnections(ctx context.Context, targetIdle int) (closed int, err error) {
	err = p.call(ctx, func() error {
		closed = max(0, p.mark().IdleConnections-targetIdle)
		p.open -= closed
		return nil
	})
	return closed, err
}

func (p *plainPool) CircuitBreakerState(ctx context.Context) (state wm.CircuitState, err error) {
	err = p.call(ctx, func() error { state = p.circuit; return nil })
	return state, err
}

func (p *plainPool) SetCircuitBreaker(ctx context.Context, state wm.CircuitState) error {
	return p.call(ctx, func() error {
		if p.circuit != state && p.circuit != wm.CircuitHalfOpen && state != p.circuit+1 {
			return fmt.Errorf("no way from %v to %v", p.circuit, state)
		}
		p.circuit = state
		return nil
	})
}

// A richPool adds the optional interfaces.
type richPool struct {
	*plainPool
	window     wm.Window
	throughput func(active int) int64 // completions a sample
	timeouts   int64                  // a sample, while callers wait
	discards   int64                  // a sample
	dialsFail  bool
}

func (p *richPool) Sample(ctx context.Context) (w wm.Window, err error) {
	err = p.call(ctx, func() error {
		now := p.mark()
		p.window.Completions += p.throughput(now.ActiveConnections)
		p.window.Discards += p.discards
		if now.WaitingRequests > 0 {
			p.window.Timeouts += p.timeouts
		}
		w = p.window
		w.Peak, p.peak = p.peak, wm.Watermark{}
		return nil
	})
	return w, err
}

func (p *richPool) Warm(ctx context.Context, n int) (int, error) {
	return n, p.call(ctx, func() error {
		if p.dialsFail {
			p.window.DialFailures++
		} else {
			p.open += n
		}
		return nil
	})
}

func (p *richPool) CloseUnused(ctx context.Context, n int, _ time.Duration) (int, error) {
	return n, p.call(ctx, func() error { p.open -= n; return nil })
}

// A rig is a pool under a running controller, in virtual time.
type rig struct {
	*richPool
	t      *testing.T
	start  time.Time
	events []wm.Event
	errs   []error
	ended  chan error

	controller *wm.Controller
}

type face func(*richPool) wm.PoolWatermarker

func plain(p *richPool) wm.PoolWatermarker { return p.plainPool }
func rich(p *richPool) wm.PoolWatermarker  { return p }

func control(t *testing.T, as face, bounds wm.Bounds, cfg wm.Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &richPool{plainPool: &plainPool{limit: bounds.MaxConns, open: bounds.MinIdle}, throughput: bestAt(1 << 20)}
		r := &rig{richPool: p, t: t, start: time.Now(), ended: make(chan error, 1)}
		c, err := wm.NewController(as(p), bounds, cfg, wm.Hooks{
			Logger:  slog.New(slog.DiscardHandler),
			OnEvent: func(e wm.Event) { p.edit(func() { r.events = append(r.events, e) }) },
			OnError: func(err error) { p.edit(func() { r.errs = append(r.errs, err) }) },
		})
		if err != nil {
			t.Fatal(err)
		}
		r.controller = c
		go func() { r.ended <- c.Run(t.Context()) }()
		time.Sleep(time.Millisecond) // so that the test never acts at the instant of a sample
		test(r)
	})
}

func bestAt(n int) func(int) int64 {
	return func(active int) int64 { return 20 * int64(min(active, n)) }
}

// load has so many callers want a connection for a time, and returns the figures after it.
func (r *rig) load(demand int, d time.Duration) wm.Watermark {
	r.edit(func() { r.demand = demand })
	time.Sleep(d)
	synctest.Wait()
	return r.edit(func() {})
}

// take returns and forgets the events of one kind.
func (r *rig) take(kind wm.EventKind) (taken []wm.Event) {
	r.edit(func() {
		var rest []wm.Event
		for _, e := range r.events {
			if e.Kind == kind {
				taken = append(taken, e)
			} else {
				rest = append(rest, e)
			}
		}
		r.events = rest
	})
	return taken
}

func (r *rig) counts(kind wm.EventKind) (counts []int) {
	for _, e := range r.take(kind) {
		counts = append(counts, e.Count)
	}
	return counts
}

func (r *rig) moves() (states []wm.CircuitState) {
	for _, e := range r.take(wm.EventBreaker) {
		states = append(states, e.State)
	}
	return states
}

func (r *rig) want(what string, got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("at %v, %s: %v, want %v", time.Since(r.start).Truncate(time.Second), what, got, want)
	}
}

func size(w wm.Watermark) int { return w.ActiveConnections + w.IdleConnections }
