package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A process stands for a program's access to the network, which can be slowed and which ends with its exit.
type process struct{ slow, exited atomic.Bool }

func (p *process) install(c *pgxpool.Config) {
	dial := c.ConnConfig.DialFunc
	c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if p.slow.Load() {
			time.Sleep(time.Second)
		}
		if p.exited.Load() {
			return nil, net.ErrClosed
		}
		return dial(ctx, network, address)
	}
}

func TestNoCancelledInsertOutlivesClose(t *testing.T) {
	t.Parallel()
	const inserts = 2
	for _, way := range []string{"direct", "PgBouncer"} {
		for _, keep := range []string{"off", "on"} {
			t.Run(way+"/keep_on_cancel="+keep, func(t *testing.T) {
				t.Parallel()
				db := postgres.NewDatabase(t)
				ok(t, db.Exec("create table sink (n int)"))
				lock, err := open(t, db.DSN()).Begin(t.Context())
				ok(t, err)
				defer lock.Rollback(t.Context()) //nolint:errcheck // The test's result does not depend on it.
				ok(t, second(lock.Exec(t.Context(), "lock table sink")))
				waitForLock := func(n int) func() bool {
					return func() bool {
						waiting, err := db.QueryInt("select count(*) from pg_locks where not granted and database = " +
							"(select oid from pg_database where datname = current_database())")
						return err == nil && waiting == n
					}
				}

				login := db
				if way == "PgBouncer" {
					login = db.NewPgBouncer(t, 2*inserts).Login // It needs room to forward cancel requests.
				}
				var program process
				p := open(t, login.DSN("default_query_exec_mode=exec", "pool_keep_on_cancel="+keep), program.install)
				ctx, terminate := context.WithCancel(t.Context())
				var callers sync.WaitGroup
				for range inserts {
					callers.Go(func() { is(t, exec(ctx, p, "insert into sink values (1)"), context.Canceled) })
				}
				eventually(t, "the inserts wait for the lock", waitForLock(inserts))
				program.slow.Store(true)
				terminate()
				callers.Wait()
				p.Close()
				program.exited.Store(true)
				eventually(t, "the inserts are cancelled", waitForLock(0))
			})
		}
	}
}

func TestCloseWaitsForCancelRequestsThatBeganBeforeIt(t *testing.T) {
	t.Parallel()
	// The second round of statements is more than the pool may give up on.
	for _, rounds := range []int{1, 2} {
		t.Run(fmt.Sprint(rounds, " rounds"), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_max_conns=2")
				for range rounds {
					r.server.Set(fakepg.Behaviour{Locked: true})
					conns := []*pgxpool.Conn{acquire(t, r.Pool), acquire(t, r.Pool)}
					r.server.Set(fakepg.Behaviour{Locked: true, RoundTrip: time.Second})
					together(len(conns), func(i int) {
						is(t, second(conns[i].Exec(within(t, ms), fakepg.Write(0))), context.DeadlineExceeded)
						conns[i].Release()
					})
					pass(300 * ms)
				}

				var left *pool.ShutdownError
				if err := r.Shutdown(within(t, 100*ms)); !errors.As(err, &left) || left.Pending != 2*rounds {
					t.Errorf("Shutdown before the requests are out: %v", err)
				}
				r.Close()
				pass(0)
				equal(t, "backends", r.server.Counts().Open, 0)
			})
		})
	}
}

func TestCloseDoesNotWaitForASilentSessionOnceItsCancelRequestIsOut(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "")
		fill(t, r.Pool, 1)
		r.server.SilenceOpen()
		is(t, exec(within(t, ms), r.Pool, fakepg.Write(0)), context.DeadlineExceeded)
		ok(t, r.Shutdown(within(t, time.Second)))
		equal(t, "cancel requests", r.server.Counts().Cancels, 1)
	})
}
