package bench_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func newDropIn(b *testing.B, dsn string) *pgxpool.Pool {
	b.Helper()
	p, err := pgxpool.New(b.Context(), dsn)
	check(b, err)
	b.Cleanup(p.Close)
	return p
}

func newUpstream(b *testing.B, dsn string) *upstream.Pool {
	b.Helper()
	p, err := upstream.New(b.Context(), dsn)
	check(b, err)
	b.Cleanup(p.Close)
	return p
}

func BenchmarkDropIn(b *testing.B) {
	pg := testserver.NewPostgres(b, testserver.PostgresOptions{})
	size := func(shape cycle.Shape) string { return fmt.Sprint("pool_max_conns=", shape.Conns) }
	dropIn := func(name string, keys ...string) cycle.Subject {
		return cycle.Subject{Name: name, Run: func(b *testing.B, shape cycle.Shape) {
			p := newDropIn(b, pg.DSN(append(keys, size(shape))...))
			cycle.Time(b, shape, func(ctx context.Context) (*pgxpool.Conn, error) { return p.Acquire(ctx) }, (*pgxpool.Conn).Release)
		}}
	}
	cycle.RunAll(b, cycle.Shapes(), dropIn("tidemark"), cycle.Subject{Name: "pgxpool", Run: func(b *testing.B, shape cycle.Shape) {
		p := newUpstream(b, pg.DSN(size(shape)))
		cycle.Time(b, shape, func(ctx context.Context) (*upstream.Conn, error) { return p.Acquire(ctx) }, (*upstream.Conn).Release)
	}})
	cycle.RunAll(b, cycle.Shapes()[:2],
		dropIn("controlled", "pool_watermarks=on", "pool_breaker=on"),
		cycle.Subject{Name: "dashboard", Run: func(b *testing.B, shape cycle.Shape) {
			p := newDropIn(b, pg.DSN(size(shape)))
			watch(b, p)
			cycle.Time(b, shape, func(ctx context.Context) (*pgxpool.Conn, error) { return p.Acquire(ctx) }, (*pgxpool.Conn).Release)
		}})
}

// watch attaches a dashboard, and asks for its state as ten open pages would.
func watch(b *testing.B, p pool.Managed) {
	board, err := dashboard.New(dashboard.Config{Pools: []pool.Managed{p}})
	check(b, err)
	b.Cleanup(board.Close)
	go func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			board.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?format=json&history=900", nil))
		}
	}(b.Context())
}

func BenchmarkStat(b *testing.B) {
	dsn := testserver.NewPostgres(b, testserver.PostgresOptions{}).DSN("pool_max_conns=16", "pool_min_conns=16")
	ours, theirs := newDropIn(b, dsn), newUpstream(b, dsn)
	for ours.Stat().IdleConns() < 16 || theirs.Stat().IdleConns() < 16 {
		time.Sleep(10 * time.Millisecond)
	}
	b.Run("pool=tidemark", func(b *testing.B) {
		for b.Loop() {
			ours.Stat()
		}
	})
	b.Run("pool=pgxpool", func(b *testing.B) {
		for b.Loop() {
			theirs.Stat()
		}
	})
}

// A querier is either pool, or a bare connection.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	Begin(ctx context.Context) (pgx.Tx, error)
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

func selectRows(n int) func(context.Context, querier) error {
	return func(ctx context.Context, q querier) error {
		rows, _ := q.Query(ctx, "select generate_series(1, $1::int)", n)
		var v int
		_, err := pgx.ForEachRow(rows, []any{&v}, func() error { return nil })
		return err
	}
}

var queries = []struct {
	name string
	run  func(context.Context, querier) error
}{
	{"exec", func(ctx context.Context, q querier) error { _, err := q.Exec(ctx, "select $1::int", 1); return err }},
	{"queryrow", func(ctx context.Context, q querier) error { return q.QueryRow(ctx, "select $1::int", 1).Scan(new(int)) }},
	{"query10", selectRows(10)},
	{"query1000", selectRows(1000)},
	{"tx", func(ctx context.Context, q querier) error {
		return pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { _, err := tx.Exec(ctx, "select $1::int", 1); return err })
	}},
	{"batch", func(ctx context.Context, q querier) error {
		var batch pgx.Batch
		for i := range 5 {
			batch.Queue("select $1::int", i)
		}
		return q.SendBatch(ctx, &batch).Close()
	}},
	{"copy", func(ctx context.Context, q querier) error {
		_, err := q.CopyFrom(ctx, pgx.Identifier{"sink"}, []string{"n"}, pgx.CopyFromSlice(100, func(i int) ([]any, error) { return []any{i}, nil }))
		return err
	}},
}

// A few percent is lost in the drift between two runs. So the three take turns
// within one, and each figure is the median over the turns.
func BenchmarkQuery(b *testing.B) {
	pg := testserver.NewPostgres(b, testserver.PostgresOptions{})
	check(b, pg.Exec("create unlogged table sink (n int)"))
	for _, query := range queries {
		b.Run("op="+query.name, func(b *testing.B) {
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			defer cancel()
			bare, err := pgx.Connect(ctx, pg.DSN())
			check(b, err)
			defer bare.Close(ctx)
			names, subjects := []string{"tidemark", "pgxpool", "bare"}, []querier{newDropIn(b, pg.DSN()), newUpstream(b, pg.DSN()), bare}

			const turn = 20
			turns := make([][]time.Duration, len(subjects))
			for b.Loop() {
				for i, q := range subjects {
					start := time.Now()
					for range turn {
						check(b, query.run(ctx, q))
					}
					turns[i] = append(turns[i], time.Since(start)/turn)
				}
			}
			b.ReportMetric(0, "ns/op")
			for i, q := range subjects {
				slices.Sort(turns[i])
				b.ReportMetric(float64(turns[i][len(turns[i])/2]), names[i]+"-ns")
				b.ReportMetric(testing.AllocsPerRun(256, func() { check(b, query.run(ctx, q)) }), names[i]+"-allocs")
			}
		})
	}
}
