package pgxpool_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestAHolderNamesItsBackend(t *testing.T) {
	t.Parallel()
	p := open(t, newRole(t, -1).DSN())
	c := acquire(t, p)
	defer c.Release()
	var backend uint32
	ok(t, c.QueryRow(t.Context(), "select pg_backend_pid()").Scan(&backend))
	equal(t, "the process", p.Inspector().Inspect(1).Holders[0].BackendPID, backend)
}

func TestReadyFollowsARotatedPassword(t *testing.T) {
	t.Parallel()
	var stale atomic.Bool
	stale.Store(true)
	p := open(t, newRole(t, -1).DSN("pool_min_conns=2"), func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, cc *pgx.ConnConfig) error {
			if stale.Load() {
				cc.Password = "stale"
			}
			return nil
		}
	})
	poll.Until(t, "Ready gives the server's refusal", func() bool { return sqlState(p.Ready(within(t, 50*time.Millisecond))) == "28P01" })
	stale.Store(false)
	ok(t, p.Ready(within(t, 30*time.Second))) // under the HealthCheckPeriod, for which a refill would wait
	equal(t, "idle connections", p.Stat().IdleConns(), 2)
	p.Close()
	is(t, p.Ready(t.Context()), pool.ErrClosed, puddle.ErrClosedPool)
}

func TestTransactionsThatConflictAreRetriedWhole(t *testing.T) {
	t.Parallel()
	for code, isolation := range map[string]pgx.TxIsoLevel{"40001": pgx.Serializable, "40P01": pgx.ReadCommitted} {
		p := open(t, postgres.NewDatabase(t).DSN("deadlock_timeout=50ms"))
		ok(t, exec(t.Context(), p, "create table counts as select generate_series(0, 1) id, 0 n"))
		first := map[string]string{"40001": "select n from counts where id = $1", "40P01": "select n from counts where id = $1 for update"}[code]
		var retried atomic.Value
		budget, err := pool.NewRetryBudget(pool.RetryConfig{Attempts: 10, RetryIf: func(err error) bool {
			retried.CompareAndSwap(nil, sqlState(err))
			return pgxpool.IsTransactionConflict(err)
		}})
		ok(t, err)

		// Each takes its own row, and once both have, changes the other's.
		var both, done sync.WaitGroup
		both.Add(2)
		errs := make([]error, 2)
		for id := range errs {
			meet := sync.OnceFunc(func() { both.Done(); both.Wait() })
			done.Go(func() {
				errs[id] = budget.Do(t.Context(), func(ctx context.Context) error {
					return pgx.BeginTxFunc(ctx, p, pgx.TxOptions{IsoLevel: isolation}, func(tx pgx.Tx) error {
						_, err := tx.Exec(ctx, first, id)
						if meet(); err == nil {
							_, err = tx.Exec(ctx, "update counts set n = n + 1 where id = $1", 1-id)
						}
						return err
					})
				})
			})
		}
		done.Wait()
		ok(t, errors.Join(errs...))
		equal[any](t, "the conflict", retried.Load(), code)
		var once int
		ok(t, p.QueryRow(t.Context(), "select count(*) from counts where n = 1").Scan(&once))
		equal(t, "rows changed once", once, 2)
	}
	equal(t, "a commit in doubt", pgxpool.IsTransactionConflict(&pgconn.PgError{Code: "40003"}), false)
}
