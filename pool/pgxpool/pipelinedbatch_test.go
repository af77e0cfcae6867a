package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const insertOne = "insert into t values ($1) returning n"

func inserts(numbers ...int) *pgx.Batch {
	var b pgx.Batch
	for _, n := range numbers {
		b.Queue(insertOne, n)
	}
	return &b
}

func (p *pipe) send(err *error, b *pgx.Batch) func() {
	return func() { *err = p.SendBatch(p.t.Context(), b).Close() }
}

func TestPipelinedBatchesShareAndAreEachOneTransaction(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe", "exec"} {
		t.Run(mode, func(t *testing.T) {
			p := newPipe(t, "default_query_exec_mode="+mode)
			p.warmUp()
			p.prepare(insertOne, 0)
			var err [3]error
			equal(t, "writes", p.together(p.send(&err[0], inserts(1, 2, 3)), p.echo(1), p.send(&err[1], inserts(4, 5))), 1)
			ok(t, errors.Join(err[:]...))
			equal(t, "shared", p.pool.Stats().SharedStatements, 2+6)

			p.together(p.send(&err[0], inserts(6)), p.send(&err[1], inserts(7, 1, 8)), p.send(&err[2], inserts(9)))
			ok(t, errors.Join(err[0], err[2]))
			equal(t, "the error", sqlState(err[1]), "23505")
			equal(t, "the sum", p.number("select sum(n) from t"), 1+2+3+4+5+6+9)
		})
	}
}

// A deferred constraint may be broken between two statements.
func TestPipelinedBatchIsCheckedOnlyAtItsEnd(t *testing.T) {
	p := newPipe(t, "default_query_exec_mode=exec")
	b := inserts(1, 1)
	b.Queue("delete from t where ctid = (select min(ctid) from t)")
	var err error
	p.together(p.echo(1), p.send(&err, b))
	ok(t, err)
	equal(t, "shared", p.pool.Stats().SharedStatements, 4)
}

func TestPipelinedBatchOfManySlowStatementsIsStoppedAndRunsAlone(t *testing.T) {
	p := newPipe(t, "default_query_exec_mode=exec")
	p.SetLimit(200 * time.Millisecond)
	var b pgx.Batch
	for n := range 8 {
		b.Queue("insert into t select $1::int from pg_sleep(0.1)", n)
	}
	var err error
	p.together(p.send(&err, &b), p.echo(1))
	ok(t, err)
	equal(t, "rows", p.count("t"), 8)
	equal(t, "it ran alone", p.pool.Stats().LoneStatements >= 8, true)
}

func TestPipelinedBatchShowsWhatThePoolsDoes(t *testing.T) {
	batches := map[string][]string{
		"fine":           {"select $1::int", "select generate_series(1, $1)", "select $1::int where false"},
		"an error":       {"select $1::int", "select 1 / ($1 - 2)", "select $1::int"},
		"in mid-result":  {"select $1::int", "select 1 / ($1 - i) from generate_series(1, 3) i", "select $1::int"},
		"at the commit":  {"insert into t values ($1) returning n", "insert into t values ($1) returning n"},
		"in preparing":   {"select $1::int", "select nonsense($1)"},
		"in encoding":    {"select $1::int", "select $1::point"},
		"in scanning":    {"select $1::int", "select 'text' where $1 > 0", "select $1::int"},
		"large, streams": {"select $1::int", "select generate_series(1, $1 << 16)", "select $1::int"},
	}
	readers := map[string]func(context.Context, pgx.BatchResults){
		"Close": func(context.Context, pgx.BatchResults) {},
		"Exec":  func(ctx context.Context, r pgx.BatchResults) { tell(ctx, fmt.Sprint(r.Exec())) },
		"QueryRow": func(ctx context.Context, r pgx.BatchResults) {
			var n int
			tell(ctx, r.QueryRow().Scan(&n), n)
		},
		"Query": func(ctx context.Context, r pgx.BatchResults) {
			rows, err := r.Query()
			got, rowsErr := pgx.CollectRows(rows, pgx.RowTo[int])
			tell(ctx, err, len(got), rowsErr)
		},
	}
	p := newPipe(t, "", withStories)
	for name, statements := range batches {
		for way, read := range readers {
			run := func(q querier, story *strings.Builder) func() {
				return func() {
					var b pgx.Batch
					for _, sql := range statements {
						b.Queue(sql, 2)
					}
					ctx := context.WithValue(t.Context(), storyKey{}, story)
					results := q.SendBatch(ctx, &b)
					for range len(statements) + 1 {
						read(ctx, results)
					}
					err := results.Close()
					tell(ctx, fmt.Sprintf("%T", err), err, results.Close(), second(results.Exec()))
				}
			}
			var want, alone, shared strings.Builder
			run(p.pool, &want)()
			run(p, &alone)()
			p.together(run(p, &shared), p.exec(t.Context(), new(error), "select 1"))
			equal(t, name+", "+way+", alone", alone.String(), want.String())
			equal(t, name+", "+way+", shared", shared.String(), want.String())
		}
	}
	equal(t, "any shared", p.pool.Stats().SharedStatements > 0, true)
}

// Without its description, a statement would get its argument as text.
func TestPipelinedBatchLargerThanTheCacheKeepsItsTypes(t *testing.T) {
	p := newPipe(t, "statement_cache_capacity=1")
	var (
		b   pgx.Batch
		got string
		err error
	)
	b.Queue("select $1::text", []byte("ab")).QueryRow(func(row pgx.Row) error { return row.Scan(&got) })
	b.Queue(echoSQL, 1)
	p.together(p.send(&err, &b), p.echo(1))
	ok(t, err)
	equal(t, "the value", got, "ab")
}

func TestPipelinedBatchCallbackThatPanicsLosesNoConnection(t *testing.T) {
	p := newPipe(t, "")
	var b pgx.Batch
	b.Queue(kibibytes, 2<<10).Query(func(pgx.Rows) error { panic("mine") })
	panics(t, func() { _ = p.SendBatch(t.Context(), &b).Close() })
	p.echo(1)()
}
