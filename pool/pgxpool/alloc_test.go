package pgxpool_test

import (
	"context"
	"math"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"
)

type querier interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	Begin(context.Context) (pgx.Tx, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

// calls has each way to run a statement. The table "sink" has one column, n.
var calls = map[string]func(ctx context.Context, q querier, sql string) error{
	"Exec":     func(ctx context.Context, q querier, sql string) error { return second(q.Exec(ctx, sql)) },
	"QueryRow": func(ctx context.Context, q querier, sql string) error { return q.QueryRow(ctx, sql).Scan(nil) },
	"Query": func(ctx context.Context, q querier, sql string) error {
		rows, _ := q.Query(ctx, sql)
		for rows.Next() {
		}
		return rows.Err()
	},
	"Begin": func(ctx context.Context, q querier, sql string) error {
		return pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { return second(tx.Exec(ctx, sql)) })
	},
	"SendBatch": func(ctx context.Context, q querier, sql string) error { return q.SendBatch(ctx, batchOf(sql)).Close() },
	"CopyFrom": func(ctx context.Context, q querier, _ string) error {
		return second(q.CopyFrom(ctx, pgx.Identifier{"sink"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}})))
	},
}

func TestCallsAllocateNoMoreThanWithPgxsPool(t *testing.T) {
	db := postgres.NewDatabase(t)
	ok(t, db.Exec("create table sink (n int)"))
	ours := open(t, db.DSN())
	theirs, err := upstream.New(t.Context(), db.DSN())
	ok(t, err)
	defer theirs.Close()
	for name, call := range calls {
		// Single runs vary with slabs, scheduling and what the race detector drops
		// from a sync.Pool. Their least is the call's own cost.
		least := func(q querier, runs int, enough float64) float64 {
			least := math.Inf(1)
			for ; runs > 0 && least > enough; runs-- {
				least = min(least, testing.AllocsPerRun(1, func() { ok(t, call(t.Context(), q, "select 1")) }))
			}
			return least
		}
		want := least(theirs, 50, 0)
		if got := least(ours, 3000, want); got > want {
			t.Errorf("%s: %v allocations, against %v", name, got, want)
		}
		if got := least(ours.Pipelined(), 3000, want); got > want {
			t.Errorf("Pipelined's %s: %v allocations, against %v", name, got, want)
		}
	}
}

func TestAcquireAndReleaseAllocateOnlySlabs(t *testing.T) {
	p := open(t, postgres.DSN())
	const cycles = 1000
	allocs := testing.AllocsPerRun(20, func() {
		for range cycles {
			c, _ := p.Acquire(t.Context())
			c.Release()
		}
	})
	if allocs > cycles/100 {
		t.Errorf("%v allocations in %d cycles", allocs, cycles)
	}
}
