package sim

import (
	"context"
	"log/slog"
	"testing"

	"github.com/tidemark-pool/tidemark/pool"
)

// A subject is an open pool. None has a lifetime, so only sizing opens and closes connections.
type subject struct {
	// acquire returns the function that ends the loan. An error there costs the connection.
	acquire func(context.Context) (end func(error), err error)
	limit   func() int
	close   func()
}

// An opener opens one of a scenario's pools.
type opener func(t *testing.T, s *server, index int) subject

type config = pool.Config[struct{}]

// config returns the scenario's settings, with the controller on.
func (s scenario) config() (cfg config) {
	if s.preset {
		cfg = pool.PaymentsSQL[struct{}]()
		cfg.MaxLifetime, cfg.Heartbeat = 0, 0
	}
	cfg.MaxConns, cfg.MaxCapacity, cfg.MinIdle, cfg.MaxIdleTime = s.maxConns, s.maxCapacity, s.minIdle, s.maxIdleTime
	return cfg
}

// controlled is Tidemark with its own controller.
func controlled(t *testing.T, s *server, _ int) subject {
	t.Helper()
	return subjectOf(s.newPool(t, s.config()))
}

func fixedAt(size int) opener {
	return func(t *testing.T, s *server, _ int) subject {
		t.Helper()
		return subjectOf(s.newPool(t, config{MaxConns: size, MinConns: size, DisableController: true}))
	}
}

func (s *server) newPool(t *testing.T, cfg config) *pool.Pool[struct{}] {
	t.Helper()
	cfg.Dial = func(context.Context) (struct{}, error) { s.connect(); return struct{}{}, nil }
	cfg.Close = func(struct{}) error { s.disconnect(); return nil }
	cfg.Logger = slog.New(slog.DiscardHandler)
	p, err := pool.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func subjectOf(p *pool.Pool[struct{}]) subject {
	return subject{
		acquire: func(ctx context.Context) (func(error), error) {
			lease, err := p.Acquire(ctx)
			return func(err error) {
				if err != nil {
					lease.Destroy()
				}
				lease.Release()
			}, err
		},
		limit: func() int { return p.Stats().MaxConnections },
		close: p.Close,
	}
}
