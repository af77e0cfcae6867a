package freshness_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A way is one of the ways in which a reader can run a statement, and scan its one row.
type way struct {
	name string
	run  func(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error
}

var ways = []way{
	{"Query", byQuery},
	{"QueryRow", byQueryRow},
	{"SendBatch", byBatch},
	{"a transaction", byTx(pgx.TxOptions{AccessMode: pgx.ReadWrite})},
	{"REPEATABLE READ", byTx(pgx.TxOptions{IsoLevel: pgx.RepeatableRead})},
	{"pipelined QueryRow", func(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
		return byQueryRow(ctx, r.Pipelined(), sql, dest...)
	}},
	{"pipelined SendBatch", func(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
		return byBatch(ctx, r.Pipelined(), sql, dest...)
	}},
}

func byQuery(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
	rows, _ := r.Query(ctx, sql) // The rows repeat the error.
	_, err := pgx.CollectExactlyOneRow(rows, func(row pgx.CollectableRow) (any, error) { return nil, row.Scan(dest...) })
	return err
}

func byQueryRow(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
	return r.QueryRow(ctx, sql).Scan(dest...)
}

func byBatch(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
	var (
		batch pgx.Batch
		calls int
	)
	batch.Queue(sql).QueryRow(func(row pgx.Row) error {
		calls++
		return row.Scan(dest...)
	})
	batch.Queue("select 1")
	err := r.SendBatch(ctx, &batch).Close()
	if calls > 1 || calls == 0 && err == nil {
		return fmt.Errorf("the batch's callback ran %d times", calls)
	}
	return err
}

func byTx(options pgx.TxOptions) func(context.Context, *pgxpool.Reader, string, ...any) error {
	return func(ctx context.Context, r *pgxpool.Reader, sql string, dest ...any) error {
		return pgx.BeginTxFunc(ctx, r, options, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql).Scan(dest...) })
	}
}

const (
	forbiddenWrite = "insert into forbidden values (1) returning n"
	readOnly       = "25006"
)

// sqlState returns the code of a server's error, or "".
func sqlState(err error) string {
	var pgErr *pgconn.PgError
	if errors.As(err, &pgErr) {
		return pgErr.Code
	}
	return ""
}
