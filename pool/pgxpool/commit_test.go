package pgxpool_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A cancel request ends a commit's wait for a synchronous standby, and the server then reports success.

const ledgerSchema = `create table ledger (n int);
	create function book() returns int language sql as 'insert into ledger values (1) returning n';
	create procedure book_and_commit() language plpgsql as $$begin perform book(); commit; end$$;
	create function outlast_cancel() returns int language plpgsql as
		$$begin raise notice 'begun'; perform pg_sleep(0.1); return 1; end$$`

const insert = "insert into ledger values (1)"

// withAbsentStandby starts a server on which only the pools' commits wait.
func withAbsentStandby(t *testing.T) (server *testserver.Postgres, dsn string) {
	server = testserver.NewPostgres(t, testserver.PostgresOptions{Settings: map[string]string{
		"synchronous_standby_names": "absent", "synchronous_commit": "local", "max_prepared_transactions": "20",
	}})
	ok(t, server.Exec(ledgerSchema))
	return server, server.DSN("synchronous_commit=on")
}

// cancelOnceWaiting runs commit, and cancels it when its session waits for the standby.
func cancelOnceWaiting(t *testing.T, watcher *pgxpool.Pool, name string, commit func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- commit(ctx) }()
	eventually(t, "the commit waits", func() bool {
		const waiting = "select from pg_stat_activity where application_name = $1 and wait_event = 'SyncRep'"
		return len(result) > 0 || watcher.QueryRow(ctx, waiting, name).Scan() == nil
	})
	cancel()
	err := <-result
	is(t, err, context.Canceled)
	equal(t, "safe to retry", pgconn.SafeToRetry(err), false)
}

type commitPath = func(context.Context, *pgxpool.Pool) error

func script(statements ...string) commitPath {
	return func(ctx context.Context, p *pgxpool.Pool) error {
		return p.AcquireFunc(ctx, func(c *pgxpool.Conn) (err error) {
			for _, statement := range statements {
				if err == nil {
					_, err = c.Exec(ctx, strings.ReplaceAll(statement, "GID", rand.Text()))
				}
			}
			return err
		})
	}
}

func bare(use func(context.Context, *pgx.Conn) error) commitPath {
	return func(ctx context.Context, p *pgxpool.Pool) error {
		return p.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return use(ctx, c.Conn()) })
	}
}

func commitPaths() map[string]commitPath {
	paths := map[string]commitPath{
		"raw COMMIT":          script("begin", insert, "commit"),
		"COMMIT AND CHAIN":    script("begin", insert, "commit and chain"),
		"COMMIT in a script":  script("begin", insert+"; commit; begin"),
		"after ROLLBACK":      script("begin", "rollback; "+insert),
		"PREPARE TRANSACTION": script("begin", insert, "prepare transaction 'GID'"),
		"procedure":           script("call book_and_commit()"),
		"DDL":                 script(`create table "GID" ()`),
		"the first row": func(ctx context.Context, p *pgxpool.Pool) error {
			rows, _ := p.Query(ctx, insert+" returning n")
			defer rows.Close()
			if rows.Next() {
				return nil
			}
			return rows.Err()
		},
		"a batch's first result": func(ctx context.Context, p *pgxpool.Pool) error {
			results := p.SendBatch(ctx, batchOf(insert))
			defer results.Close()
			return second(results.Exec())
		},
		"ExecBatch": bare(func(ctx context.Context, c *pgx.Conn) error {
			var b pgconn.Batch
			b.ExecParams("call book_and_commit()", nil, nil, nil, nil)
			b.ExecParams("begin", nil, nil, nil, nil)
			results, err := c.PgConn().ExecBatch(ctx, &b).ReadAll()
			if len(results) > 0 && results[0].Err == nil {
				return nil // The procedure was reported as a success.
			}
			// The server signals twice for a cancel request, and the second can fail the procedure
			// after its commit. On the bare connection that error does not match the context's.
			if sqlState(err) == "57014" {
				return ctx.Err()
			}
			return err
		}),
		"CopyTo": bare(func(ctx context.Context, c *pgx.Conn) error {
			return second(c.PgConn().CopyTo(ctx, new(strings.Builder), "copy ("+insert+" returning n) to stdout"))
		}),
		"pipeline": bare(func(ctx context.Context, c *pgx.Conn) error {
			pipeline := c.PgConn().StartPipeline(ctx)
			for _, sql := range []string{"select 1", insert, "select 2"} {
				pipeline.SendQueryParams(sql, nil, nil, nil, nil)
				pipeline.SendPipelineSync()
			}
			_ = pipeline.Flush() // Close repeats its error.
			return pipeline.Close()
		}),
	}
	for name, use := range map[string]func(context.Context, *sql.DB) error{
		"Exec": func(ctx context.Context, db *sql.DB) error { return second(db.ExecContext(ctx, insert)) },
		"QueryRow": func(ctx context.Context, db *sql.DB) error {
			return db.QueryRowContext(ctx, "select book()").Scan(new(int))
		},
		"Commit": func(ctx context.Context, db *sql.DB) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			return cmp.Or(second(tx.ExecContext(ctx, insert)), tx.Commit())
		},
	} {
		paths["database/sql's "+name] = func(ctx context.Context, p *pgxpool.Pool) error {
			db := p.OpenDB()
			defer db.Close()
			return use(ctx, db)
		}
	}
	for name, call := range calls {
		paths[name] = func(ctx context.Context, p *pgxpool.Pool) error { return call(ctx, p, "select book()") }
		paths["bare "+name] = bare(func(ctx context.Context, c *pgx.Conn) error { return call(ctx, c, "select book()") })
	}
	return paths
}

func TestCommitThatNoStandbyHasIsNeverASuccess(t *testing.T) {
	t.Parallel()
	server, dsn := withAbsentStandby(t)
	ok(t, server.Exec("create table sink (n int)"))
	watcher := open(t, server.DSN())
	for _, mode := range execModes {
		for name, path := range commitPaths() {
			t.Run(mode+"/"+name, func(t *testing.T) {
				session := rand.Text()
				p := openKeeping(t, fmt.Sprint(dsn, "&client_min_messages=error&default_query_exec_mode=", mode, "&application_name=", session))
				cancelOnceWaiting(t, watcher, session, func(ctx context.Context) error { return path(ctx, p) })
				ok(t, p.Ping(t.Context()))
			})
		}
	}
	t.Run("at a deadline", func(t *testing.T) {
		p := openKeeping(t, dsn)
		err := exec(within(t, 500*time.Millisecond), p, insert)
		is(t, err, context.DeadlineExceeded)
		equal(t, "safe to retry", pgconn.SafeToRetry(err), false)
	})
}

// lateCancels has cancel requests miss their statement, once miss is set. A statement cannot catch
// them instead: the server signals its backend twice for each, and the pool repeats the request.
func lateCancels(miss *atomic.Bool) edit {
	return func(c *pgxpool.Config) {
		dial := c.ConnConfig.DialFunc
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			if !miss.Load() {
				return dial(ctx, network, address)
			}
			client, server := net.Pipe()
			go func() {
				defer server.Close()
				_, _ = server.Read(make([]byte, 512)) // The request is dropped either way.
			}()
			return client, nil
		}
	}
}

func TestWhatCannotHaveCommittedKeepsItsConnectionAndItsResult(t *testing.T) {
	t.Parallel()
	_, dsn := withAbsentStandby(t)
	for _, mode := range execModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			next, cancelOnNotice := onNotice(t)
			var miss atomic.Bool
			p := openKeeping(t, dsn+"&default_query_exec_mode="+mode, cancelOnNotice, lateCancels(&miss))
			const stall = "do $$begin raise notice 'begun'; perform pg_sleep(60); end$$"
			b := batchOf(insert)
			b.Queue(stall)
			equal(t, "a batch that was rolled back", sqlState(p.SendBatch(next(), b).Close()), "57014")

			tx, err := p.Begin(t.Context())
			ok(t, err)
			miss.Store(true)
			ok(t, tx.QueryRow(next(), "select outlast_cancel()").Scan(new(int)))
			ok(t, tx.Rollback(t.Context()))
			equal(t, "idle", p.Stat().IdleConns(), 1)
			equal(t, "dials", p.Stat().NewConnsCount(), 1)
		})
	}
}

func TestWithoutASynchronousStandbyAStatementThatFinishesFirstSucceeds(t *testing.T) {
	t.Parallel()
	db := postgres.NewDatabase(t)
	ok(t, db.Exec(ledgerSchema))
	for _, mode := range execModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			next, cancelOnNotice := onNotice(t)
			var miss atomic.Bool
			p := openKeeping(t, db.DSN("default_query_exec_mode="+mode), cancelOnNotice, lateCancels(&miss))
			miss.Store(true)
			var n int
			ok(t, p.QueryRow(next(), "select outlast_cancel() + 6").Scan(&n))
			equal(t, "result", n, 7)
			ok(t, p.SendBatch(next(), batchOf("select outlast_cancel()")).Close())
			ok(t, p.QueryRow(t.Context(), "select 8").Scan(&n))
			equal(t, "the next result", n, 8)
			equal(t, "dials", p.Stat().NewConnsCount(), 1)
		})
	}
}
