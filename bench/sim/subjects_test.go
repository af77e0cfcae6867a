package sim

import (
	"context"
	"math"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A subject is an open pool. None has a lifetime, so only sizing opens and closes connections.
type subject struct {
	acquire func(context.Context) (release func(), err error)
	limit   func() int
	close   func()
}

type opener func(*testing.T, *server) subject

// controlled is Tidemark with the controller's defaults.
func controlled(t *testing.T, s *server) subject {
	t.Helper()
	cfg := pool.Config[struct{}]{MaxConns: s.maxConns, MaxCapacity: s.maxCapacity, MinIdle: s.minIdle, MaxIdleTime: s.maxIdleTime}
	if *showEvents {
		cfg.OnEvent = func(e wm.Event) {
			t.Logf("%8.1fs %v %d: %s", e.Time.Sub(s.origin).Seconds(), e.Kind, e.Count, e.Reason)
		}
	}
	return tidemark(t, s, cfg)
}

func fixedAt(size int) opener {
	return func(t *testing.T, s *server) subject {
		t.Helper()
		return tidemark(t, s, pool.Config[struct{}]{MaxConns: size, MinConns: size, DisableController: true})
	}
}

func tidemark(t *testing.T, s *server, cfg pool.Config[struct{}]) subject {
	t.Helper()
	cfg.Dial = func(context.Context) (struct{}, error) { s.connect(); return struct{}{}, nil }
	cfg.Close = func(struct{}) error { s.disconnect(); return nil }
	p, err := pool.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return subject{
		acquire: func(ctx context.Context) (func(), error) {
			lease, err := p.Acquire(ctx)
			return lease.Release, err
		},
		limit: func() int { return p.Stats().MaxConnections },
		close: p.Close,
	}
}

// onDemand is upstream pgxpool, allowed as many connections as the controller may ever have.
func onDemand(t *testing.T, s *server) subject {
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
		acquire: func(ctx context.Context) (func(), error) {
			conn, err := p.Acquire(ctx)
			return conn.Release, err
		},
		limit: func() int { return s.maxCapacity },
		close: p.Close,
	}
}
