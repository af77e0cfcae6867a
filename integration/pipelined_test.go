package integration_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestPipelinedSharesBehindPgBouncer(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for _, c := range []struct {
		poolMode, queryMode string
		serverConns         int
	}{
		// Callers share the pools' connections, and those share the server's.
		{"transaction", "exec", 3},
		{"transaction", "cache_describe", 3},
		// Each connection needs one of the server's, and the stranger gets those that were given up.
		{"session", "exec", 5},
		{"session", "cache_describe", 5},
		{"session", "cache_statement", 5},
	} {
		t.Run(c.poolMode+"/"+c.queryMode, func(t *testing.T) {
			db := pg.NewDatabase(t)
			bouncer := db.NewPgBouncer(t, c.serverConns, "pool_mode = "+c.poolMode)
			shareThrough(t, db, bouncer.Login, c.queryMode)
		})
	}
}

// shareThrough has two pools make every kind of call through a pooler, until each mishap has come about
// several times. One pool keeps losing its connections, which neither the other nor a stranger may notice.
func shareThrough(t *testing.T, db, pooler testserver.Login, queryMode string) {
	check(t, db.Exec(entriesSchema))
	steadyNet, lossyNet := &roughNetwork{}, &roughNetwork{losesClients: true}
	dsn := pooler.DSN("default_query_exec_mode="+queryMode, "pool_max_conns=2")
	steady := newPool(t, dsn, func(c *pgxpool.Config) { c.ConnConfig.DialFunc = steadyNet.dial })
	lossy := newPool(t, dsn, func(c *pgxpool.Config) { c.ConnConfig.DialFunc = lossyNet.dial })

	var book entryBook
	var calls, inspections outcomes
	stops := []func(){
		repeat(t, 24, func(ctx context.Context) { calls.record(book.call(ctx, steady.Pipelined(), false)) }),
		repeat(t, 24, func(ctx context.Context) { calls.record(book.call(ctx, lossy.Pipelined(), true)) }),
		repeat(t, 1, func(ctx context.Context) { inspections.record(inspectAsStranger(ctx, pooler)) }),
		// A pooler in session mode cleans up between its clients, but not between the pool's.
		repeat(t, 1, func(ctx context.Context) {
			inspections.record(steady.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return inspect(ctx, c.Conn()) }))
		}),
	}
	var reached string
	err := poll.Retry(patience, func() error {
		s := steady.Stats()
		midWrite, midReply := lossyNet.lostMidWrite.Load(), lossyNet.lostMidReply.Load()
		reached = fmt.Sprintf("%d statements shared, %d overstayed, %d writes stalled, %d clients lost in a write and %d in a reply, %d inspections",
			s.SharedStatements, s.OverstayedStatements, steadyNet.stalls.Load(), midWrite, midReply, inspections.total())
		if s.SharedStatements < 300 || min(s.OverstayedStatements, steadyNet.stalls.Load(), midWrite, midReply) < 4 || inspections.total() < 20 {
			return fmt.Errorf("only %s", reached)
		}
		return nil
	})
	var stopping sync.WaitGroup
	for _, stop := range stops {
		stopping.Go(stop)
	}
	stopping.Wait()
	t.Logf("%d calls: %s", calls.total(), reached)
	calls.wantNoFailure(t, "callers, their own errors and lost connections aside")
	inspections.wantNoFailure(t, "other clients")
	book.audit(t, db)
	check(t, err)
}

func inspectAsStranger(ctx context.Context, pooler testserver.Login) error {
	conn, err := pgx.Connect(ctx, pooler.DSN())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for range 20 {
		if err := inspect(ctx, conn); err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

var lastInspection atomic.Int64

// inspect fails if the session that answers has anything left of another client.
func inspect(ctx context.Context, conn *pgx.Conn) error {
	type session struct {
		Echo           int64
		Timeout        string
		NewTransaction bool
		AdvisoryLocks  int
	}
	want := session{Echo: lastInspection.Add(1), Timeout: "0", NewTransaction: true}
	rows, _ := conn.Query(ctx, `select $1::bigint, current_setting('statement_timeout'), now() = statement_timestamp(),
		(select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())`,
		pgx.QueryExecModeSimpleProtocol, want.Echo)
	got, err := pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[session])
	if status := conn.PgConn().TxStatus(); err == nil && (got != want || status != 'I') {
		return fmt.Errorf("the session has %+v and status %c, want %+v", got, status, want)
	}
	return err
}

// An old PgBouncer takes the server for idle after a pipeline's first answer, and lends it on if the client is lost.
func TestPipelinedBehindPgBouncerALostClientLeavesNoResultBehind(t *testing.T) {
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	bouncer := pg.NewPgBouncer(t, 1)
	proxy := faultproxy.New(t, bouncer.Addr())
	lost := newPool(t, bouncer.Via(proxy.Addr()).DSN("default_query_exec_mode=exec", "pool_max_conns=1"))
	held, err := lost.Acquire(t.Context())
	check(t, err)
	var callers sync.WaitGroup
	const slow = "select 'stale' from pg_sleep(0.5)"
	for i, sql := range []string{"select 1", slow} {
		callers.Go(func() { _, _ = lost.Pipelined().Exec(t.Context(), sql) })
		poll.Until(t, "the caller waits", func() bool { return lost.Stats().WaitingRequests == i+1 })
	}
	held.Release()
	poll.Until(t, "the slow statement has begun", func() bool {
		n, err := pg.QueryInt("select count(*) from pg_stat_activity where query = $$" + slow + "$$")
		return err == nil && n > 0
	})
	proxy.Cut()
	callers.Wait()

	var got string
	check(t, newPool(t, bouncer.DSN("default_query_exec_mode=exec")).QueryRow(t.Context(), "select 'own'").Scan(&got))
	if got != "own" {
		t.Errorf("another client got the result %q", got)
	}
}
