package pgxpool_test

import (
	"context"
	"database/sql/driver"
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

type explosive struct{}

func (explosive) Scan(any) error               { panic("in Scan") }
func (explosive) Value() (driver.Value, error) { panic("in Value") }

func batchOf(sql string) *pgx.Batch {
	var b pgx.Batch
	b.Queue(sql)
	return &b
}

func TestResultsReleaseTheirConnection(t *testing.T) {
	t.Parallel()
	p, ctx := open(t, postgres.DSN("pool_max_conns=1")), t.Context()
	query := func(t *testing.T) pgx.Rows {
		rows, err := p.Query(ctx, "select generate_series(1, 3)")
		ok(t, err)
		equal(t, "has a row", rows.Next(), true)
		equal(t, "acquired", p.Stat().AcquiredConns(), 1)
		return rows
	}
	begin := func(t *testing.T) pgx.Tx {
		tx, err := p.Begin(ctx)
		ok(t, err)
		return tx
	}
	for name, use := range map[string]func(*testing.T){
		"rows closed": func(t *testing.T) { query(t).Close() },
		"rows read": func(t *testing.T) {
			rows := query(t)
			for want := int32(2); rows.Next(); want++ {
				values, err := rows.Values()
				ok(t, err)
				equal(t, "value", values[0].(int32), want)
			}
			equal(t, "tag", rows.CommandTag().String(), "SELECT 3")
		},
		"rows that fail to scan": func(t *testing.T) { mentions(t, query(t).Scan(new(bool)), "scan") },
		"rows whose Scan panics": func(t *testing.T) { panics(t, func() { _ = query(t).Scan(explosive{}) }) },
		"query that fails":       func(t *testing.T) { equal(t, "SQLSTATE", sqlState(second(p.Query(ctx, "nonsense"))), "42601") },
		"argument that panics": func(t *testing.T) {
			panics(t, func() { _, _ = p.Query(ctx, "select $1::text", explosive{}) })
			panics(t, func() { p.QueryRow(ctx, "select $1::text", explosive{}) })
		},
		"row scanned twice": func(t *testing.T) {
			row := p.QueryRow(ctx, "select 1")
			ok(t, row.Scan(new(int)))
			is(t, row.Scan(new(int)), pgx.ErrNoRows)
		},
		"row that fails twice": func(t *testing.T) {
			row := p.QueryRow(ctx, "select 1/0")
			equal(t, "SQLSTATEs", sqlState(row.Scan())+sqlState(row.Scan()), "2201222012")
		},
		"row whose Scan panics": func(t *testing.T) { panics(t, func() { _ = p.QueryRow(ctx, "select 1").Scan(explosive{}) }) },
		"batch":                 func(t *testing.T) { ok(t, p.SendBatch(ctx, batchOf("select 1")).Close()) },
		"batch whose callback panics": func(t *testing.T) {
			var b pgx.Batch
			b.Queue("select 1").QueryRow(func(row pgx.Row) error { return row.Scan(explosive{}) })
			panics(t, func() { p.SendBatch(ctx, &b).Close() })
		},
		"batch that begins a transaction": func(t *testing.T) {
			b := new(pgx.Batch)
			b.BeginTx(pgx.TxOptions{})
			b.Queue("select 1")
			results := p.SendBatch(ctx, b)
			ok(t, results.Close())
			equal(t, "acquired", p.Stat().AcquiredConns(), 1)
			ok(t, results.Tx().Commit(ctx))
		},
		"commit": func(t *testing.T) {
			tx := begin(t)
			ok(t, tx.Commit(ctx))
			is(t, tx.Rollback(ctx), pgx.ErrTxClosed)
		},
		"rollback": func(t *testing.T) { ok(t, begin(t).(*pgxpool.Tx).Rollback(ctx)) },
		"begin that fails": func(t *testing.T) {
			equal(t, "SQLSTATE", sqlState(second(p.BeginTx(ctx, pgx.TxOptions{BeginQuery: "nonsense"}))), "42601")
		},
	} {
		t.Run(name, func(t *testing.T) {
			use(t)
			equal(t, "acquired", p.Stat().AcquiredConns(), 0)
			ok(t, p.Ping(ctx))
		})
	}
}

func TestFinishedResultsPinNeitherContextNorArguments(t *testing.T) {
	for _, settings := range []string{"pool_keep_on_cancel=off", "pool_keep_on_cancel=on"} {
		p := open(t, postgres.DSN(settings))
		type key struct{}
		use := func(run func(context.Context, *string)) weak.Pointer[string] {
			value := new(string)
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, value))
			defer cancel()
			run(ctx, value)
			return weak.Make(value)
		}
		ofRow := use(func(ctx context.Context, arg *string) { ok(t, p.QueryRow(ctx, "select $1::text", arg).Scan(nil)) })
		ofRows := use(func(ctx context.Context, arg *string) {
			rows, err := p.Query(ctx, "select $1::text", arg)
			ok(t, err)
			rows.Close()
		})
		// pgconn itself keeps the context of its last request.
		ok(t, p.QueryRow(t.Context(), "select $1::text", "").Scan(nil))
		eventually(t, "both are collected", func() bool {
			runtime.GC()
			return ofRow.Value() == nil && ofRows.Value() == nil
		})
	}
}

func TestRowsOfAFailedQueryAreEmptyAndRepeatItsError(t *testing.T) {
	t.Parallel()
	rows, err := open(t, postgres.DSN()).Query(t.Context(), "nonsense")
	equal(t, "SQLSTATE", sqlState(err), "42601")
	rows.Close()
	for _, repeated := range []error{rows.Err(), rows.Scan(), second(rows.Values())} {
		is(t, repeated, err)
	}
	equal(t, "contents", fmt.Sprint(rows.Next(), rows.CommandTag(), rows.FieldDescriptions(), rows.RawValues(), rows.Conn(), rows.TypeMap()),
		"false  [] [] <nil> <nil>")
}

// pgx forgets the statements of a failed batch each time that it is closed.
func TestClosingABatchAgainLeavesTheNextBorrowerAlone(t *testing.T) {
	t.Parallel()
	const sql = "select 1 / $1"
	p, ctx := open(t, postgres.DSN("pool_max_conns=1")), t.Context()
	var b pgx.Batch
	b.Queue(sql, 0)
	results := p.SendBatch(ctx, &b)
	equal(t, "the first Close", sqlState(results.Close()), "22012")
	ok(t, second(p.Exec(ctx, sql, 1)))
	equal(t, "the second Close", sqlState(results.Close()), "22012")
	var cached int
	ok(t, p.QueryRow(ctx, "select count(*) from pg_prepared_statements where statement = $1", sql).Scan(&cached))
	equal(t, "the later statement is still prepared", cached, 1)
}
