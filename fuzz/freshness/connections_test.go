package freshness_test

import (
	"context"
	"math"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestEveryConnectionUsesTLSAndTheProgramsWayToLogIn(t *testing.T) {
	s := sharedTrio(t)
	for _, mode := range []string{"verify-full", "prefer"} {
		dsn := s.dsn(addrsOf(s.a, s.primary), "sslmode="+mode, "sslrootcert="+s.primary.CertificateFile(), "application_name="+mode)
		c := newCluster(t, dsn, func(config *pgxpool.Config) {
			password := config.ConnConfig.Password
			config.ConnConfig.Password = ""
			config.BeforeConnect = func(_ context.Context, cc *pgx.ConnConfig) error {
				cc.Password = password
				return nil
			}
		})
		wantWriteOn(t, c, s.primary)
		s.awaitReadOn(t, c, ways[0], s.a)
		for _, each := range []*server{s.primary, s.a} {
			if !value[bool](t, each, "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where application_name = '"+mode+"'") {
				t.Errorf("%s: a connection to %s has no TLS", mode, each.Addr())
			}
		}
	}
}

func awaitOpen(t *testing.T, want int, proxies ...*faultproxy.Proxy) {
	t.Helper()
	for _, proxy := range proxies {
		poll.Until(t, "a host has the right number of connections", func() bool { return proxy.Counts().Open == want })
	}
}

func TestEachHostGetsItsMinimumAndOneMoreUntilClose(t *testing.T) {
	s := sharedTrio(t)
	primary, a := s.primary.proxy(t), s.a.proxy(t)
	c := newCluster(t, s.dsn(addrsOf(a, primary), "pool_min_conns=2", "pool_max_conns=2"))
	awaitOpen(t, 3, primary, a)

	c.Primary().Close() // The cluster has other users.
	wantWriteOn(t, c, s.primary)

	c.Close()
	awaitOpen(t, 0, primary, a)
	wantError(t, readError(t, c), pool.ErrClosed, "")
	wantError(t, c.Primary().Ping(t.Context()), pool.ErrClosed, "")
	poll.Until(t, "the cluster's goroutines have ended", func() bool {
		var stacks strings.Builder
		must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "tidemark/pool")
	})
}

func TestTheLargestSizeIsAccepted(t *testing.T) {
	s := sharedTrio(t)
	wantWriteOn(t, newCluster(t, s.dsn(nil), func(config *pgxpool.Config) { config.MaxConns = math.MaxInt32 }), s.primary)
}

func TestAListenerMayAskForTheHosts(t *testing.T) {
	s := sharedTrio(t)
	name := s.a.proxy(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, name), "pool_breaker=on"))
	var asked atomic.Int64
	defer c.Listen(func(wm.Event) { asked.Add(int64(len(c.Hosts()))) })()
	s.awaitReadOn(t, c, ways[0], s.a)
	resetReads(c)
	poll.Until(t, "the listener has had an answer", func() bool { return asked.Load() > 0 })
}

// pgx follows an interrupted statement with a cancel request, for which a pool waits 15 s if the host is silent.
func TestCloseDoesNotWaitForAPollOfASilentHost(t *testing.T) {
	s := sharedTrio(t)
	name := s.a.proxy(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, name)))
	poll.Until(t, "the replica has answered", func() bool { return hostOf(c, name.Addr()).Err == nil })
	name.SilenceAll()
	defer name.Cut()
	awaitReason(t, c, name.Addr(), "answer")
	ctx, cancel := context.WithTimeout(t.Context(), 14*time.Second)
	defer cancel()
	must(t, c.Shutdown(ctx))
}
