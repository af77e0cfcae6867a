package pgxpool_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// fuzz/localdiff compares results under WithLocal with pgx's. The tests here are for what it cannot see.

const tenantSQL = "select coalesce(current_setting('app.tenant', true), '')"

func asTenant(t *testing.T, name string) context.Context {
	return pgxpool.WithLocal(within(t, patience), "app.tenant", name)
}

type statementRunner interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

func textOf(ctx context.Context, t *testing.T, db statementRunner, sql string, args ...any) (text string) {
	t.Helper()
	if err := db.QueryRow(ctx, sql, args...).Scan(&text); err != nil {
		t.Errorf("%s: %v", sql, err)
	}
	return text
}

func batchOfOne(sql string, args ...any) *pgx.Batch {
	b := new(pgx.Batch)
	b.Queue(sql, args...)
	return b
}

// everyCall returns the four calls that take a statement. Each reads its results to their end.
func everyCall(ctx context.Context, db statementRunner, sql string, args ...any) map[string]func() error {
	return map[string]func() error{
		"Exec":      func() error { return second(db.Exec(ctx, sql, args...)) },
		"QueryRow":  func() error { return db.QueryRow(ctx, sql, args...).Scan(nil) },
		"SendBatch": func() error { return db.SendBatch(ctx, batchOfOne(sql, args...)).Close() },
		"Query": func() error {
			rows, _ := db.Query(ctx, sql, args...)
			rows.Close()
			return rows.Err()
		},
	}
}

// newLocalPipe is newPipe with a temporary table, since a database of its own costs more than most of these tests.
func newLocalPipe(t *testing.T, settings string, edits ...edit) *pipe {
	t.Parallel()
	p := countingPipe(t, postgres.Login, settings, edits...)
	p.SetLimit(2 * patience)
	ok(t, exec(t.Context(), p.pool, "create temporary table t (n int)"))
	return p
}

// writesOf counts round trips, since each write waits for its reply.
func (p *pipe) writesOf(do func()) int32 {
	before := p.writes.Load()
	do()
	return p.writes.Load() - before
}

// inModes runs a test in the modes that differ most: by name, with no description, and in a bracket.
func inModes(t *testing.T, test func(t *testing.T, p *pipe), edits ...edit) {
	t.Parallel()
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) { test(t, newLocalPipe(t, "default_query_exec_mode="+mode, edits...)) })
	}
}

func TestWithLocalAddsNoRoundTrip(t *testing.T) {
	p := newLocalPipe(t, "")
	db, ctx := openDB(t, p.pool), pgxpool.WithLocal(asTenant(t, "a"), "search_path", "public")
	costs := func(what string, want int32, call func() error) {
		ok(t, call()) // It prepares.
		equal(t, what, p.writesOf(func() { ok(t, call()) }), want)
	}
	for _, on := range []statementRunner{p.pool, p.Pipelined} {
		for name, call := range everyCall(ctx, on, echoSQL, 1) {
			costs(fmt.Sprintf("%T.%s", on, name), 1, call)
		}
	}
	equal(t, "Exec with no arguments, the first time", p.writesOf(func() { ok(t, exec(ctx, p.pool, "select 1")) }), 1)
	echo := func(tx pgx.Tx) error { return second(tx.Exec(ctx, echoSQL, 1)) }
	costs("a transaction of one statement", 3, func() error { return pgx.BeginFunc(ctx, p.pool, echo) })
	costs("the same from Pipelined", 2, func() error { return pgx.BeginFunc(ctx, p.Pipelined, echo) })
	costs("DB.Exec", 1, func() error { return second(db.ExecContext(ctx, echoSQL, 1)) })
	costs("DB.QueryRow", 1, func() error { return db.QueryRowContext(ctx, echoSQL, 1).Scan(new(int)) })
	costs("a transaction of the DB", 3, func() error {
		tx, err := db.BeginTx(ctx, nil)
		ok(t, err)
		ok(t, second(tx.Exec(echoSQL, 1)))
		return tx.Commit()
	})
}

func TestTenantsShareAChainAndARefusedSettingFailsAlone(t *testing.T) {
	p := newLocalPipe(t, "")
	sees := func(ctx context.Context, want string) func() {
		return func() { equal(t, "tenant", textOf(ctx, t, p, tenantSQL), want) }
	}
	calls := []func(){sees(asTenant(t, "a"), "a"), sees(t.Context(), ""), sees(asTenant(t, "b"), "b"), sees(t.Context(), "")}
	p.together(calls...)
	p.warmUp()
	before := p.pool.Stats().SharedStatements
	p.together(calls...)
	equal(t, "shared statements", p.pool.Stats().SharedStatements-before, 4)

	var err error
	refused := func() { err = p.QueryRow(asTenant(t, "\x00"), tenantSQL).Scan(nil) }
	p.together(calls[0], refused, calls[1], calls[2])
	equal(t, "the refused caller's error", sqlState(err), "22021")
	equal(t, "dials", p.dials.Load(), 1)
}

func TestAStatementTimeoutFromWithLocalHoldsInAChain(t *testing.T) {
	p := newLocalPipe(t, "")
	const sleep, timeout = "select pg_sleep($1)", "select current_setting('statement_timeout')"
	ok(t, second(p.Exec(asTenant(t, "a"), sleep, 0)))
	textOf(t.Context(), t, p, timeout)
	p.warmUp()
	var err error
	p.together(
		p.echo(1),
		p.exec(pgxpool.WithLocal(within(t, patience), "statement_timeout", "100ms"), &err, sleep, 600),
		func() { equal(t, "a neighbour has it", textOf(t.Context(), t, p, timeout) == "100ms", false) },
	)
	equal(t, "error", sqlState(err), "57014")
	equal(t, "overstayed statements", p.pool.Stats().OverstayedStatements, 0)
}

func TestWithLocalRefusesWhatCannotRunUnderIt(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		ctx := asTenant(t, "a")
		refusesText := func(db statementRunner) {
			for _, sql := range []string{"commit", "select 1; select 2", "copy t from stdin"} {
				for name, call := range everyCall(ctx, db, sql) {
					equal(t, name+" writes", p.writesOf(func() { mentions(t, call(), "cannot run under WithLocal") }), 0)
				}
			}
		}
		refusesText(p.pool)
		refusesText(p.Pipelined)
		ok(t, pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
			refusesText(tx)
			return nil
		}))

		var begins pgx.Batch
		begins.BeginTx(pgx.TxOptions{})
		results := p.SendBatch(ctx, &begins)
		mentions(t, results.Close(), "cannot begin a transaction")
		is(t, results.Tx().Rollback(ctx), pgx.ErrTxClosed)
		mentions(t, second(p.BeginTx(ctx, pgx.TxOptions{BeginQuery: "select 1"})), "begun no transaction")
		equal(t, "VACUUM", sqlState(exec(ctx, p.pool, "vacuum t")), "25001")

		for code, setting := range map[string][2]string{"42704": {"nonsense", "1"}, "22023": {"work_mem", "much"}, "22021": {"a.b", "\xff"}} {
			refused := pgxpool.WithLocal(ctx, setting[0], setting[1])
			for name, call := range everyCall(refused, p.pool, "insert into t values (1) returning n") {
				equal(t, name, sqlState(call()), code)
			}
			row := pgx.CopyFromRows([][]any{{1}})
			equal(t, "CopyFrom", sqlState(second(p.CopyFrom(refused, pgx.Identifier{"t"}, []string{"n"}, row))), code)
			equal(t, "Begin", sqlState(second(p.pool.Begin(refused))), code)

			lazy, err := p.Begin(refused)
			ok(t, err)
			for range 2 {
				equal(t, "after Pipelined.Begin", sqlState(second(lazy.Exec(t.Context(), "insert into t values (1)"))), code)
			}
			equal(t, "its Commit", sqlState(lazy.Commit(t.Context())), code)
		}
		equal(t, "rows written", textOf(t.Context(), t, p, "select count(*)::text from t"), "0")
		equal(t, "dials", p.dials.Load(), 1)
	})
}

type rewriterFunc func(sql string) string

func (f rewriterFunc) RewriteQuery(_ context.Context, _ *pgx.Conn, sql string, args []any) (string, []any, error) {
	return f(sql), args, nil
}

func TestWithLocalTakesPgxsOptions(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		ctx := asTenant(t, "a")
		for mode := pgx.QueryExecModeCacheStatement; mode <= pgx.QueryExecModeSimpleProtocol; mode++ {
			equal(t, mode.String(), textOf(ctx, t, p, tenantSQL+" || $1", mode, "!"), "a!")
			equal(t, mode.String(), textOf(ctx, t, p, tenantSQL+" || @x", mode, pgx.NamedArgs{"x": "?"}), "a?")
		}
		for want, option := range map[string]any{"7": pgx.QueryResultFormats{0}, "\x00\x07": pgx.QueryResultFormatsByOID{21: 1}} {
			rows, _ := p.Query(ctx, "select 7::int2", pgx.QueryExecModeCacheStatement, option)
			raw, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (string, error) { return string(row.RawValues()[0]), nil })
			ok(t, err)
			equal(t, fmt.Sprintf("%T", option), raw, want)
		}

		// The text that is checked must be the one that runs.
		var rewrites int
		fickle := rewriterFunc(func(string) string {
			rewrites++
			return []string{tenantSQL, "commit"}[min(rewrites-1, 1)]
		})
		for name, call := range everyCall(ctx, p, "anything", fickle) {
			rewrites = 0
			ok(t, call())
			equal(t, name+" rewrites", rewrites, 1)
			mentions(t, call(), "controls the transaction")
		}
	})
}

func TestCustomValuesShareOnePreparedStatement(t *testing.T) {
	p := newLocalPipe(t, "statement_cache_capacity=4")
	prepared := func() string {
		return textOf(t.Context(), t, p.pool, "select count(*)::text from pg_prepared_statements where name like 'tidemark%'")
	}
	for i := range 20 {
		ctx := pgxpool.WithLocal(asTenant(t, fmt.Sprint(i)), "lock_timeout", fmt.Sprint(i, "min"))
		equal(t, "tenant", textOf(ctx, t, p.pool, tenantSQL), fmt.Sprint(i))
	}
	equal(t, "prepared statements", prepared(), "1")
	for i := range 20 {
		textOf(pgxpool.WithLocal(t.Context(), "search_path", fmt.Sprint("s", i)), t, p.pool, tenantSQL)
	}
	equal(t, "prepared statements: the cache's, and the last to leave it", prepared(), "5")
}

func TestWithLocalRecoversFromLostPreparedStatements(t *testing.T) {
	p := newLocalPipe(t, "")
	ctx, c := asTenant(t, "a"), acquire(t, p.pool)
	textOf(ctx, t, c, tenantSQL)
	ok(t, c.Conn().DeallocateAll(ctx))
	equal(t, "after DeallocateAll", textOf(ctx, t, c, tenantSQL), "a")
	ok(t, second(c.Exec(t.Context(), "discard all")))
	equal(t, "after DISCARD ALL, as in pgx", sqlState(c.QueryRow(ctx, tenantSQL).Scan(nil)), "26000")
	equal(t, "the next time", textOf(ctx, t, c, tenantSQL), "a")
}

func TestTracersSeeTheSameUnderWithLocal(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		story := func(ctx context.Context) string {
			var told strings.Builder
			ctx = context.WithValue(ctx, storyKey{}, &told)
			use := func(db statementRunner) {
				calls := everyCall(ctx, db, echoSQL, 1)
				for _, name := range []string{"Exec", "Query", "QueryRow", "SendBatch"} {
					ok(t, calls[name]())
				}
			}
			use(p.pool)
			ok(t, pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
				use(tx)
				return nil
			}))
			equal(t, "error", sqlState(exec(ctx, p.pool, "select 1 / 0")), "22012")
			return told.String()
		}
		equal(t, "story", story(asTenant(t, "a")), story(t.Context()))
	}, withStories)
}

func TestADialsHooksDoNotGetAWaitersSettings(t *testing.T) {
	other := newLocalPipe(t, "")
	seen := make(chan string, 2)
	ask := func(ctx context.Context) error {
		seen <- textOf(ctx, t, other, tenantSQL) + fmt.Sprint(ctx.Value(tenantKey{}))
		return nil
	}
	p := open(t, postgres.DSN("pool_max_conns=1"), func(c *pgxpool.Config) {
		c.BeforeConnect = func(ctx context.Context, _ *pgx.ConnConfig) error { return ask(ctx) }
		c.AfterConnect = func(ctx context.Context, _ *pgx.Conn) error { return ask(ctx) }
	})
	ctx := context.WithValue(asTenant(t, "a"), tenantKey{}, "other values")
	equal(t, "the waiter's tenant", textOf(ctx, t, p, tenantSQL), "a")
	equal(t, "BeforeConnect", <-seen, "other values")
	equal(t, "AfterConnect", <-seen, "other values")
}

func TestAKillAtTheCommitIsReportedUnderWithLocal(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		ok(t, exec(t.Context(), p.pool, `create function pg_temp.die() returns trigger language plpgsql as
$$begin perform pg_terminate_backend(pg_backend_pid()), pg_sleep(600); end$$;
create constraint trigger die after insert on t deferrable initially deferred for each row execute function pg_temp.die()`))
		equal(t, "error", sqlState(second(p.pool.Exec(asTenant(t, "a"), "insert into t values ($1)", 1))), "57P01")
	})
}

func TestTooManyArgumentsUnderWithLocalKeepTheConnection(t *testing.T) {
	p := newLocalPipe(t, "default_query_exec_mode=exec")
	for _, call := range everyCall(asTenant(t, "a"), p.pool, echoSQL, make([]any, 1<<16)...) {
		mentions(t, call(), "65535")
	}
	p.echo(1)()
	equal(t, "dials", p.dials.Load(), 1)
}
