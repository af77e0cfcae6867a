package sim

import (
	"context"
	"flag"
	"log/slog"
	"math"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/wm"
)

var showEvents = flag.Bool("events", false, "log the events of the first pool's controller")

// ours is [controlled], and logs its events if asked to.
func ours(t *testing.T, s *server, index int) subject {
	t.Helper()
	cfg := s.config()
	if *showEvents && index == 0 {
		cfg.OnEvent = func(e wm.Event) {
			t.Logf("%8.1fs %v %d: %s", e.Time.Sub(s.origin).Seconds(), e.Kind, e.Count, e.Reason)
		}
	}
	return subjectOf(s.newPool(t, cfg))
}

// steeredBy opens a pool without its own controller, and runs steer beside it.
func steeredBy(t *testing.T, s *server, steer func(context.Context, wm.Steerable, wm.Bounds, wm.Config) error) subject {
	t.Helper()
	cfg := s.config()
	cfg.DisableController = true
	p := s.newPool(t, cfg)
	ctx, stop := context.WithCancel(t.Context())
	var steering sync.WaitGroup
	steering.Go(func() {
		if err := steer(ctx, p, wm.Bounds{MaxConns: s.maxConns, MaxCapacity: s.maxCapacity, MinIdle: s.minIdle}, cfg.Controller); ctx.Err() == nil {
			t.Error(err)
		}
	})
	steered := subjectOf(p)
	steered.close = func() { stop(); steering.Wait(); p.Close() }
	return steered
}

// external has a controller from wm.NewController.
func external(t *testing.T, s *server, _ int) subject {
	t.Helper()
	return controlledThrough(t, s, func(p wm.Steerable) wm.PoolWatermarker { return p })
}

// untimed is external for a pool whose samples have no Holds.
func untimed(t *testing.T, s *server, _ int) subject {
	t.Helper()
	return controlledThrough(t, s, func(p wm.Steerable) wm.PoolWatermarker { return withoutHolds{p.ForController()} })
}

func controlledThrough(t *testing.T, s *server, view func(wm.Steerable) wm.PoolWatermarker) subject {
	t.Helper()
	return steeredBy(t, s, func(ctx context.Context, p wm.Steerable, bounds wm.Bounds, cfg wm.Config) error {
		c, err := wm.NewController(view(p), bounds, cfg, wm.Hooks{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		return c.Run(ctx)
	})
}

type withoutHolds struct{ wm.PoolWatermarker }

func (p withoutHolds) Sample(ctx context.Context) (wm.Window, error) {
	window, err := p.PoolWatermarker.(wm.Sampler).Sample(ctx)
	window.Holds = nil
	return window, err
}

// skewed pools have clocks that are spread evenly over 100 ms. A bubble has one clock,
// so this runs the policy itself, and tells it the wrong time.
func skewed(t *testing.T, s *server, index int) subject {
	t.Helper()
	const interval, apart = 100 * time.Millisecond, 100 * time.Millisecond
	skew := apart * time.Duration(index) / time.Duration(max(1, s.pools-1))
	return steeredBy(t, s, func(ctx context.Context, p wm.Steerable, bounds wm.Bounds, cfg wm.Config) error {
		policy, err := wm.NewPolicy(bounds, cfg)
		view := p.ForController()
		time.Sleep(scale(interval, random(s.seed, uint64(100+index)).Float64()))
		for state := (wm.State{}); err == nil; time.Sleep(interval) {
			var sample wm.Sample
			if sample.Window, err = view.(wm.Sampler).Sample(ctx); err != nil {
				break
			}
			current, _ := view.CurrentWatermark(context.Background()) // fails only once the pool is closed
			sample.Current = *current
			var decision wm.Decision
			state, decision = policy.Decide(state, sample, time.Now().Add(skew))
			for _, a := range decision.Actions {
				switch a.Kind {
				case wm.EventResize:
					_, err = view.ResizePool(ctx, a.Count)
				case wm.EventWarm:
					_, err = view.(wm.Warmer).Warm(ctx, a.Count)
				default: // the runs are too short for Shrink, and Trip is off
				}
			}
		}
		return err
	})
}

// quarterFixed fixes the size of one pool in four, at MaxConns.
func quarterFixed(t *testing.T, s *server, index int) subject {
	t.Helper()
	if index%4 == 3 {
		return fixedAt(s.maxConns)(t, s, index)
	}
	return ours(t, s, index)
}

// onDemand is upstream pgxpool, allowed as many connections as the controller may ever have.
func onDemand(t *testing.T, s *server, _ int) subject {
	t.Helper()
	cfg, err := upstream.ParseConfig(fakepg.DSN)
	if err != nil {
		t.Fatal(err)
	}
	cfg.MaxConns, cfg.MinIdleConns, cfg.MaxConnLifetime = int32(s.maxCapacity), int32(s.minIdle), math.MaxInt32*time.Second
	cfg.ShouldPing = func(context.Context, upstream.ShouldPingParams) bool { return false }
	var postgres fakepg.Server
	cfg.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		s.connect()
		return postgres.Dial(ctx, network, address)
	}
	cfg.BeforeClose = func(*pgx.Conn) { s.disconnect() }
	p, err := upstream.NewWithConfig(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return subject{
		acquire: func(ctx context.Context) (func(error), error) {
			conn, err := p.Acquire(ctx)
			return func(err error) {
				if err != nil {
					_ = conn.Conn().Close(context.Background()) // so that Release discards it
				}
				conn.Release()
			}, err
		},
		limit: func() int { return s.maxCapacity },
		close: p.Close,
	}
}
