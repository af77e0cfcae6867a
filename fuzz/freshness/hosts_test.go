package freshness_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestOneHost(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary), "target_session_attrs=standby"))
	wantWriteOn(t, c, s.primary)
	s.awaitReadOn(t, c, ways[0], s.primary)
}

func TestDuplicatesCountOnce(t *testing.T) {
	s := sharedTrio(t)
	primaryAgain, aAgain := s.primary.proxy(t), s.a.proxy(t)
	c := newCluster(t, s.dsn(addrsOf(s.a, s.primary, s.a, s.primary, primaryAgain, aAgain), "target_session_attrs=read-write"))
	wantWriteOn(t, c, s.primary)
	s.awaitReadOn(t, c, ways[0], s.a)
	awaitReason(t, c, aAgain.Addr(), "it is the same server as "+s.a.Addr())
	if hosts := c.Hosts(); len(hosts) != 4 {
		t.Errorf("got %+v, want four hosts", hosts)
	}
}

func TestWithNoPrimaryTheErrorSaysWhatEachHostIs(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(addrsOf(s.a, s.b)))
	wantError(t, readError(t, c), pgxpool.ErrNoPrimary, s.a.Addr()+" is a replica; "+s.b.Addr()+" is a replica")
	wantError(t, steadily(func() error { return c.Primary().Ping(t.Context()) }), pgxpool.ErrNoPrimary, s.a.Addr()+" is a replica")

	c = newCluster(t, s.dsn(addrsOf(s.primary)), func(config *pgxpool.Config) { config.ConnConfig.Password = "wrong" })
	if err := readError(t, c); sqlState(err) != "28P01" {
		t.Errorf("with a wrong password the error is %v", err)
	}
}

func TestHostsOfAnotherSystem(t *testing.T) {
	s := sharedTrio(t)
	other := &server{Postgres: testserver.NewPostgres(t, serverOptions)}
	var err error
	other.app, err = other.CreateRole("app", -1)
	must(t, err)
	must(t, other.CheapenLogins())
	must(t, other.app.Exec(schema))
	must(t, other.Shrink())
	standby, err := other.startStandby()
	must(t, err)
	defer standby.Close()
	other.skipAhead(t)
	standby.catchUp(t, other)

	c := newCluster(t, s.dsn(addrsOf(other, s.primary)))
	awaitReason(t, c, other.Addr(), "the primaries of two systems")
	wantError(t, readError(t, c), pgxpool.ErrNoPrimary, "the primaries of two systems")

	c = newCluster(t, s.dsn(addrsOf(standby, s.primary)))
	awaitReason(t, c, standby.Addr(), "it belongs to the system")
	s.awaitReadOn(t, c, ways[0], s.primary)

	s.checkMisdirected(t, standby)
}

func TestANameThatLeadsToSeveralServers(t *testing.T) {
	s := sharedTrio(t)
	s.checkMisdirected(t, s.primary)

	resume := s.b.pauseReplay(t)
	c, name := s.checkMisdirected(t, s.b)
	resume()
	// A replica that the polls have never seen is used once it is fresh.
	name.SetTarget(s.b.Addr())
	s.awaitReadOn(t, c, ways[0], s.b)
}

// A failureTracer counts the calls that have failed their check. If it is the key of a cancel function in the context of one, it calls that.
type failureTracer struct{ checks atomic.Int64 }

func (*failureTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (f *failureTracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if sqlState(data.Err) != "22023" {
		return
	}
	f.checks.Add(1)
	if cancel, ok := ctx.Value(f).(context.CancelFunc); ok {
		cancel()
	}
}

func TestACallerWhoLeavesAsACheckFailsGetsItsContextsError(t *testing.T) {
	s := sharedTrio(t)
	tracer := new(failureTracer)
	c := newCluster(t, s.dsn(addrsOf(s.primary, s.a)), func(config *pgxpool.Config) { config.ConnConfig.Tracer = tracer })
	var err error
	poll.Until(t, "a check has failed", func() bool {
		s.awaitReadOn(t, c, ways[0], s.a)
		defer s.a.pauseReplay(t)()
		s.primary.write(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err = c.Reader(0).Exec(context.WithValue(ctx, tracer, cancel), "select 1")
		return ctx.Err() != nil
	})
	wantError(t, err, context.Canceled, "")
}

// checkMisdirected has a name lead the polls to the replica a, and the reads to a server that must fail their checks.
func (s *trio) checkMisdirected(t *testing.T, to *server) (*pgxpool.Cluster, *faultproxy.Proxy) {
	t.Helper()
	name, tracer := s.a.proxy(t), new(failureTracer)
	c := newCluster(t, s.dsn(addrsOf(s.primary, name)), func(config *pgxpool.Config) { config.ConnConfig.Tracer = tracer })
	poll.Until(t, "a check has failed", func() bool {
		name.SetTarget(s.a.Addr())
		name.Cut()
		s.awaitReadOn(t, c, ways[0], s.a)
		name.SetTarget(to.Addr())
		resetReads(c)
		before := tracer.checks.Load()
		readFresh(t.Context(), t, c, ways[0], s.primary.write(t), s.primary)
		return tracer.checks.Load() > before
	})
	if !strings.Contains(to.Log(), "this host is not fresh enough for the read") {
		t.Error("the server's log does not explain the error")
	}
	return c, name
}

func TestAPromotionAndItsAftermath(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(nil))
	wantWriteOn(t, c, s.primary)
	must(t, s.a.Detach())
	s.primary.skipAhead(t)
	s.b.catchUp(t, s.primary)
	must(t, s.b.Detach()) // It would otherwise hear of the new timeline, and not take that number itself.

	old := s.primary
	must(t, old.Stop(testserver.Fast))
	awaitReason(t, c, old.Addr(), "connection refused")
	wantError(t, readError(t, c), pgxpool.ErrNoPrimary, "connection refused")
	must(t, s.a.Promote())
	s.primary, s.a = s.a, old
	wantWriteOn(t, c, s.primary)
	awaitReason(t, c, s.b.Addr(), "it shows the timeline")
	s.awaitReadOn(t, c, ways[0], s.primary)

	must(t, old.Start())
	awaitReason(t, c, old.Addr(), "are both primaries")
	wantError(t, readError(t, c), pgxpool.ErrNoPrimary, "are both primaries")
	resetReads(c)
	wantWriteOn(t, c, s.primary)

	must(t, old.Rejoin(s.primary.Postgres))
	s.awaitReadOn(t, c, ways[0], old)
	c.Close()

	s.checkMisdirected(t, s.b)
	// Promoted too, it has the primary's timeline, and the last position that it replayed is still ahead.
	must(t, s.b.Promote())
	s.b.exec(t, "checkpoint")
	s.checkMisdirected(t, s.b)
	must(t, s.b.Rejoin(s.primary.Postgres))
}
