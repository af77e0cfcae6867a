package pool_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A client is a connection that is no net.Conn itself, and knows its server's end.
type client struct{ ours, peer net.Conn }

// loopback returns a pool of connections to a server on this machine.
func loopback(t *testing.T, secure bool, cfg pool.Config[client]) *pool.Pool[client] {
	t.Helper()
	donor := httptest.NewTLSServer(nil) // of a certificate
	t.Cleanup(donor.Close)
	cfg.Dial = func(ctx context.Context) (c client, err error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return c, err
		}
		defer listener.Close()
		if c.ours, err = new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String()); err != nil {
			return c, err
		}
		if c.peer, err = listener.Accept(); err != nil || !secure {
			return c, err
		}
		ours, peer := tls.Client(c.ours, trusting(donor)), tls.Server(c.peer, donor.TLS)
		shaken := make(chan error, 1)
		go func() { shaken <- peer.HandshakeContext(ctx) }()
		return client{ours, peer}, errors.Join(ours.HandshakeContext(ctx), <-shaken)
	}
	cfg.Close = func(c client) error { _ = c.peer.Close(); return c.ours.Close() }
	cfg.Socket = func(c client) net.Conn { return c.ours }
	cfg.DisableController = true
	p, err := pool.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func borrow[T any](t *testing.T, p *pool.Pool[T]) pool.Lease[T] {
	t.Helper()
	l, err := p.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Release)
	return l
}

func TestConnectionsThatWereHungUpOnAreDroppedAndPendingDataIsKept(t *testing.T) {
	for name, secure := range map[string]bool{"Plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			p := loopback(t, secure, pool.Config[client]{MaxConns: 8, SweepPeriod: 5 * ms})
			var leases []pool.Lease[client]
			for range 8 {
				leases = append(leases, borrow(t, p))
			}
			for i, l := range leases {
				l.Release()
				// A killed backend's last words look just like a notification.
				if _, err := io.WriteString(l.Value().peer, "news"); err != nil {
					t.Fatal(err)
				}
				if i > 0 {
					_ = l.Value().peer.Close()
				}
			}
			eventually(t, "seven are closed as broken", func() bool { return p.Stats().ClosedBroken == 7 })
			survivor, news := borrow(t, p).Value(), make([]byte, 4)
			if survivor != leases[0].Value() {
				t.Fatal("the connection with pending data was dropped")
			}
			if _, err := io.ReadFull(survivor.ours, news); string(news) != "news" {
				t.Fatalf("read %q, %v", news, err)
			}
		})
	}
}

func TestAcquireSkipsAConnectionThatWasHungUpOn(t *testing.T) {
	p := loopback(t, false, pool.Config[client]{SweepPeriod: time.Hour})
	dead := borrow(t, p)
	dead.Release()
	_ = dead.Value().peer.Close()
	eventually(t, "another is lent", func() bool {
		l := borrow(t, p)
		defer l.Release()
		return l.Value() != dead.Value()
	})
	if s := p.Stats(); s.ClosedBroken != 1 || s.ClosedExpired != 0 || s.Dials != 2 {
		t.Fatalf("totals: %+v", s.Totals)
	}
}

func TestAHangUpLeavesABusyConnectionToItsBorrower(t *testing.T) {
	p := loopback(t, false, pool.Config[client]{SweepPeriod: 5 * ms})
	busy, idle := borrow(t, p), borrow(t, p)
	idle.Release()
	_, _ = io.WriteString(busy.Value().peer, "last words")
	_, _ = busy.Value().peer.Close(), idle.Value().peer.Close()
	eventually(t, "the idle one is closed", func() bool { return p.Stats().ClosedBroken == 1 })
	if got, err := io.ReadAll(busy.Value().ours); string(got) != "last words" || err != nil {
		t.Fatalf("read %q, %v", got, err)
	}
	busy.Release()
	eventually(t, "the busy one is closed", func() bool { return p.Stats().ClosedBroken == 2 })
}

// A borrower that says goodbye to the server makes it hang up.
func TestAHangUpIsNoFaultIfTheBorrowerDestroysTheConnection(t *testing.T) {
	p := loopback(t, false, pool.Config[client]{SweepPeriod: 5 * ms})
	busy, idle := borrow(t, p), borrow(t, p)
	idle.Release()
	_, _ = busy.Value().peer.Close(), idle.Value().peer.Close()
	eventually(t, "the idle one is closed", func() bool { return p.Stats().ClosedBroken == 1 })
	busy.Destroy()
	if broken := p.Stats().ClosedBroken; broken != 1 {
		t.Fatalf("%d are counted as broken", broken)
	}
}

func TestANetConnIsWatchedWithoutASocketFunction(t *testing.T) {
	server := httptest.NewServer(nil)
	defer server.Close()
	p, err := pool.New(pool.Config[net.Conn]{
		Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		},
		Close:       net.Conn.Close,
		SweepPeriod: 5 * ms,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	borrow(t, p).Release()
	eventually(t, "it is closed as broken", func() bool {
		server.CloseClientConnections()
		return p.Stats().ClosedBroken > 0
	})
}

func trusting(server *httptest.Server) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MinVersion: tls.VersionTLS13}
}
