package pgxpool_test

import (
	"context"
	"flag"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// Each database takes about 8 MB of disk.
var (
	groupDatabases = flag.Int("group.databases", 12, "databases in TestGroupServesManyDatabasesWithinItsLimit")
	groupLimit     = flag.Int("group.limit", 4, "the group's limit in that test")
)

// sockets counts those that are open, or being dialled.
type sockets struct {
	mu         sync.Mutex
	open, most int
}

func (s *sockets) add(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += n
	s.most = max(s.most, s.open)
}

func (s *sockets) dial(ctx context.Context, network, address string) (net.Conn, error) {
	s.add(1)
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		s.add(-1)
		return nil, err
	}
	return countedSocket{conn, sync.OnceFunc(func() { s.add(-1) })}, nil
}

type countedSocket struct {
	net.Conn
	closed func()
}

func (c countedSocket) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// visit checks that p leads to the database, and returns how long it waited for a connection.
func visit(ctx context.Context, p *pgxpool.Pool, database string) (waited time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	err = p.AcquireFunc(ctx, func(c *pgxpool.Conn) error {
		waited = time.Since(began)
		var reached string
		if err := c.QueryRow(ctx, "select current_database() from pg_sleep(0.01)").Scan(&reached); err != nil || reached == database {
			return err
		}
		return fmt.Errorf("the pool of %s reached %s", database, reached)
	})
	return waited, err
}

// The flood lasts until the quiet customers are done, so one that starved would run into its deadline.
func TestGroupServesManyDatabasesWithinItsLimit(t *testing.T) {
	t.Parallel()
	ctx, limit := t.Context(), *groupLimit
	databases := make([]string, *groupDatabases)
	for i := range databases {
		databases[i] = postgres.NewDatabase(t).Database
	}
	var counted sockets
	name := databases[0]
	g := openGroup(t, postgres.DSN("application_name="+name, fmt.Sprint("pool_max_conns=", limit)),
		pgxpool.GroupConfig{MaxConns: limit, Configure: keyIsDatabase},
		func(c *pgxpool.Config) { c.ConnConfig.DialFunc = counted.dial })

	var (
		background sync.WaitGroup
		done       atomic.Bool
	)
	stop := func() {
		done.Store(true)
		background.Wait()
	}
	defer stop()
	repeat := func(pause time.Duration, step func() error) {
		background.Go(func() {
			for last := false; !last; time.Sleep(pause) {
				last = done.Load()
				if err := step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}

	flooder, quiet := databases[0], databases[1:]
	for range 4 * limit {
		repeat(0, func() error { return second(visit(ctx, g.Pool(flooder), flooder)) })
	}
	eventually(t, "the flood has the whole limit", func() bool { return g.Pool(flooder).Stats().ActiveConnections == limit })

	refusals := 0
	repeat(100*ms, func() error {
		refusals++
		if _, err := visit(ctx, g.Pool("missing"), "missing"); sqlState(err) != "3D000" {
			return fmt.Errorf("the missing database gave SQLSTATE %s", sqlState(err))
		}
		return nil
	})
	observer, err := pgx.Connect(ctx, postgres.DSN())
	ok(t, err)
	t.Cleanup(func() { ok(t, observer.Close(context.Background())) })
	mostBackends := 0
	repeat(20*ms, func() error {
		var n int
		err := observer.QueryRow(ctx, "select count(*) from pg_stat_activity where application_name = $1", name).Scan(&n)
		mostBackends = max(mostBackends, n)
		return err
	})

	waits := make([]time.Duration, len(quiet))
	var visitors sync.WaitGroup
	atOnce := max(2, limit/5)
	for first := range atOnce {
		visitors.Go(func() {
			for i := first; i < len(quiet); i += atOnce {
				var err error
				if waits[i], err = visit(ctx, g.Pool(quiet[i]), quiet[i]); err != nil {
					t.Error(err)
				}
			}
		})
	}
	visitors.Wait()
	stop()
	floodCalls := g.Pool(flooder).Stats().Acquires
	g.Close()

	slices.Sort(waits)
	t.Logf("%d quiet customers waited %v at the median and %v at worst, beside %d calls of the flood and %d to a missing database",
		len(waits), waits[len(waits)/2], waits[len(waits)-1], floodCalls, refusals)
	t.Logf("at most %d sockets and %d backends on a limit of %d", counted.most, mostBackends, limit)
	equal(t, "most sockets", counted.most, limit)
	equal(t, "sockets after Close", counted.open, 0)
	// A backend outlives its socket by a moment, which on a busy machine can overlap the next dial.
	if mostBackends == 0 || mostBackends > 2*limit {
		t.Errorf("the server had up to %d backends", mostBackends)
	}
}
