package sim

import (
	"context"
	"math"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	upstream "github.com/jackc/pgx/v5/pgxpool"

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
	cfg, err := upstream.ParseConfig("host=127.0.0.1 user=sim sslmode=disable")
	if err != nil {
		t.Fatal(err)
	}
	cfg.MaxConns, cfg.MinIdleConns, cfg.MaxConnLifetime = int32(s.maxCapacity), int32(s.minIdle), math.MaxInt32*time.Second
	cfg.ShouldPing = func(context.Context, upstream.ShouldPingParams) bool { return false }
	cfg.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		s.connect()
		client, backend := net.Pipe()
		go func() {
			defer s.disconnect()
			greet(backend)
		}()
		return client, nil
	}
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

// greet lets a client in, and returns when it says goodbye. If it fails, so does the client's dial.
func greet(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	backend := pgproto3.NewBackend(conn, conn)
	if _, err := backend.ReceiveStartupMessage(); err != nil {
		return
	}
	backend.Send(&pgproto3.AuthenticationOk{})
	backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	if backend.Flush() == nil {
		_, _ = backend.Receive()
	}
}
