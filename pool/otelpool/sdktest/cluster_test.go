package sdktest_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A fakeCluster is a group with whatever hosts a test gives it.
type fakeCluster struct {
	*group
	hosts []pool.Host
}

func (c *fakeCluster) Hosts() []pool.Host { return c.hosts }

func newFakeCluster(t *testing.T) *fakeCluster {
	return &fakeCluster{unregisteredGroup(t), []pool.Host{
		{Name: "a:5432", Role: pool.RolePrimary, Reads: 10, Share: 0.25},
		{Name: "b:5432", Role: pool.RoleReplica, Lag: 250 * time.Millisecond, Reads: 90, Share: 0.75},
		{Name: "c:5432", Role: pool.RoleReplica, Lag: time.Minute, Err: errors.New("stalled")},
		{Name: "d:5432", Role: pool.RoleUnknown, Lag: time.Second, Reads: 7, Err: errors.New("refused")},
	}}
}

func TestAClusterReportsEachHostWhateverTheBoundOnRoutes(t *testing.T) {
	b, c := newBackend(), newFakeCluster(t)
	must(otelpool.RegisterGroup(b, c, 0))(t)
	got := b.points(t)
	got.expect(t, points{
		"db.client.connection.max rpc":          200,
		"tidemark.host.role rpc a:5432 primary": 1,
		"tidemark.host.role rpc a:5432 replica": 0,
		"tidemark.host.role rpc b:5432 replica": 1,
		"tidemark.host.role rpc d:5432 unknown": 1,
		"tidemark.host.in_use rpc a:5432":       1,
		"tidemark.host.in_use rpc b:5432":       1,
		"tidemark.host.in_use rpc c:5432":       0,
		"tidemark.host.in_use rpc d:5432":       0,
		"tidemark.host.lag rpc a:5432":          0,
		"tidemark.host.lag rpc b:5432":          0.25,
		"tidemark.host.lag rpc c:5432":          60,
		"tidemark.host.reads rpc b:5432":        90,
		"tidemark.host.reads rpc d:5432":        7,
		"tidemark.host.read_share rpc a:5432":   0.25,
		"tidemark.host.read_share rpc b:5432":   0.75,
	})
	got.expectNo(t, "tidemark.host.lag rpc d:5432")

	c.hosts[0].Role, c.hosts[1].Role = pool.RoleUnknown, pool.RolePrimary
	b.points(t).expect(t, points{
		"tidemark.host.role rpc a:5432 primary": 0,
		"tidemark.host.role rpc b:5432 primary": 1,
		"tidemark.host.role rpc b:5432 replica": 0,
	})
}

func TestHostLabelsAreDistinctAndShowNoPassword(t *testing.T) {
	b, c, long := newBackend(), newFakeCluster(t), strings.Repeat("x", 200)
	c.hosts = []pool.Host{
		{Name: long + ":1", Reads: 1}, {Name: long + ":2", Reads: 2},
		{Name: "bad\xff", Reads: 3}, {Name: "bad\xfe", Reads: 4},
		{Name: "postgres://app:hunter2@db"},
	}
	must(otelpool.RegisterGroup(b, c, 0))(t)
	got := b.points(t)
	got.expect(t, points{
		"tidemark.host.reads rpc " + long:        1,
		"tidemark.host.reads rpc " + long + "#2": 2,
		"tidemark.host.reads rpc bad\uFFFD":      3,
		"tidemark.host.reads rpc bad\uFFFD#4":    4,
	})
	got.expectNo(t, "hunter2")
}

func TestARealClusterReportsItsHostsUntilItIsClosed(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	replica := primary.NewStandby(t, testserver.Asynchronous)
	cfg := must(pgxpool.ParseConfig(primary.Via(primary.Addr(), replica.Addr()).DSN()))(t)
	cfg.Name, cfg.Logger = "db", slog.New(slog.DiscardHandler)
	c := must(pgxpool.NewCluster(t.Context(), cfg))(t)
	defer c.Close()
	b := newBackend()
	must(otelpool.RegisterGroup(b, c, 10))(t)

	ofPrimary, ofReplica := " db "+primary.Addr(), " db "+replica.Addr()
	poll.Until(t, "the replica is in use and has run a read", func() bool {
		must(c.Reader(time.Hour).Exec(t.Context(), "select 1"))(t)
		got := b.points(t)
		_, isRoute := got["tidemark.route.pending_requests"+ofReplica]
		hasRoles := got["tidemark.host.role"+ofPrimary+" primary"] == 1 && got["tidemark.host.role"+ofReplica+" replica"] == 1
		serves := got["tidemark.host.in_use"+ofReplica] == 1 && got["tidemark.host.read_share"+ofReplica] > 0
		return isRoute && hasRoles && serves
	})

	check(t, replica.Stop(testserver.Immediate))
	poll.Until(t, "the replica is reported as gone", func() bool {
		got := b.points(t)
		return got["tidemark.host.role"+ofReplica+" unknown"] == 1 && got["tidemark.host.in_use"+ofReplica] == 0
	})

	c.Close()
	got := b.points(t)
	got.expect(t, points{"tidemark.host.reads" + ofReplica: float64(c.Hosts()[1].Reads)})
	got.expectNo(t, "host.role", "host.in_use", "host.lag", "host.read_share", "db.client.connection.max")
}
