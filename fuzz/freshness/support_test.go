package freshness_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func addrsOf(hosts ...interface{ Addr() string }) (addrs []string) {
	for _, h := range hosts {
		addrs = append(addrs, h.Addr())
	}
	return addrs
}

func newCluster(t *testing.T, dsn string, adjust ...func(*pgxpool.Config)) *pgxpool.Cluster {
	t.Helper()
	config, err := pgxpool.ParseConfig(dsn)
	must(t, err)
	config.Logger = slog.New(slog.DiscardHandler)
	for _, f := range adjust {
		f(config)
	}
	c, err := pgxpool.NewCluster(t.Context(), config)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func hostOf(c *pgxpool.Cluster, addr string) pool.Host {
	hosts := c.Hosts()
	return hosts[slices.IndexFunc(hosts, func(h pool.Host) bool { return h.Name == addr })]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resetReads replaces all of a cluster's connections but those for polls.
func resetReads(c *pgxpool.Cluster) {
	for p := range c.Pools() {
		p.(*pgxpool.Pool).Reset()
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %q, want %v with %q", err, kind, text)
	}
}

// steadily repeats a call that has failed because a poll took too long, as it may on a loaded machine.
func steadily(call func() error) (err error) {
	for range 10 {
		if err = call(); err == nil || !strings.Contains(err.Error(), "has not answered within") {
			break
		}
	}
	return err
}

// write commits a new count on a server, and returns it.
func (s *server) write(t *testing.T) int64 {
	t.Helper()
	return value[int64](t, s, "update counts set n = n + 1 where writer = 0 returning n")
}

// readFresh reads the count with a bound of zero, and reports whether that ran on the given server.
func readFresh(ctx context.Context, t *testing.T, c *pgxpool.Cluster, w way, want int64, on *server) bool {
	t.Helper()
	var (
		got  int64
		port int
	)
	err := steadily(func() error {
		return w.run(ctx, c.Reader(0), "select n, inet_server_port() from counts where writer = 0", &got, &port)
	})
	if err != nil {
		t.Fatalf("%s: %v", w.name, err)
	}
	if got != want {
		t.Fatalf("a stale read: %s saw %d on the port %d, want %d", w.name, got, port, want)
	}
	return on.hasPort(port)
}

func (s *server) hasPort(port int) bool { return strings.HasSuffix(s.Addr(), ":"+strconv.Itoa(port)) }

// awaitReadOn writes and reads until a read has run on the given server. All must be fresh.
func (s *trio) awaitReadOn(t *testing.T, c *pgxpool.Cluster, w way, on *server) {
	t.Helper()
	poll.Until(t, w.name+" runs on "+on.Addr(), func() bool { return readFresh(t.Context(), t, c, w, s.primary.write(t), on) })
}

func wantWriteOn(t *testing.T, c *pgxpool.Cluster, want *server) {
	t.Helper()
	var port int
	poll.Until(t, "a write works", func() bool {
		return c.Primary().QueryRow(t.Context(), "insert into contested values (0) returning inet_server_port()").Scan(&port) == nil
	})
	if !want.hasPort(port) {
		t.Errorf("a write went to the port %d, want %s", port, want.Addr())
	}
}

// awaitReason waits until the cluster gives a reason not to use a host.
func awaitReason(t *testing.T, c *pgxpool.Cluster, addr, reason string) {
	t.Helper()
	poll.Until(t, addr+" is out of use because "+reason, func() bool {
		err := hostOf(c, addr).Err
		return err != nil && strings.Contains(err.Error(), reason)
	})
}

func readError(t *testing.T, c *pgxpool.Cluster) error {
	return steadily(func() error { return c.Reader(0).QueryRow(t.Context(), "select 1").Scan(nil) })
}
