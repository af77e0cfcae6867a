package localdiff_test

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A querier is what pgx and database/sql have in common.
type querier interface {
	exec(ctx context.Context, sql string, args []any) (affected int64, err error)
	query(ctx context.Context, sql string, args []any, each func(pgx.Row) (more bool, err error)) error
	queryRow(ctx context.Context, sql string, args []any, dest any) error
}

type pgxRunner interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

type viaPgx struct{ pgxRunner }

func (v viaPgx) exec(ctx context.Context, sql string, args []any) (int64, error) {
	tag, err := v.Exec(ctx, sql, args...)
	return tag.RowsAffected(), err
}

func (v viaPgx) query(ctx context.Context, sql string, args []any, each func(pgx.Row) (bool, error)) error {
	rows, err := v.Query(ctx, sql, args...)
	for more := err == nil; more && rows.Next(); {
		more, err = each(rows)
	}
	rows.Close()
	return cmp.Or(err, rows.Err())
}

// queryRow goes by rows for a bomb, since pgx's own row stays open after a panic.
func (v viaPgx) queryRow(ctx context.Context, sql string, args []any, dest any) error {
	if _, isBomb := dest.(*bomb); !isBomb {
		return v.QueryRow(ctx, sql, args...).Scan(dest)
	}
	rows, _ := v.Query(ctx, sql, args...)
	defer rows.Close()
	if !rows.Next() {
		return rows.Err()
	}
	return rows.Scan(dest)
}

type sqlRunner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

type viaSQL struct {
	sqlRunner
	prepares bool // each statement goes through a Stmt
}

func (v viaSQL) exec(ctx context.Context, text string, args []any) (int64, error) {
	run := func(ctx context.Context, args ...any) (sql.Result, error) { return v.ExecContext(ctx, text, args...) }
	if v.prepares {
		stmt, err := v.PrepareContext(ctx, text)
		if err != nil {
			return 0, err
		}
		defer stmt.Close()
		run = stmt.ExecContext
	}
	result, err := run(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (v viaSQL) query(ctx context.Context, text string, args []any, each func(pgx.Row) (bool, error)) error {
	run := func(ctx context.Context, args ...any) (*sql.Rows, error) { return v.QueryContext(ctx, text, args...) }
	if v.prepares {
		stmt, err := v.PrepareContext(ctx, text)
		if err != nil {
			return err
		}
		defer stmt.Close()
		run = stmt.QueryContext
	}
	rows, err := run(ctx, args...)
	if err != nil {
		return err
	}
	for more := true; more && rows.Next(); {
		more, err = each(rows)
	}
	return cmp.Or(err, rows.Close(), rows.Err())
}

func (v viaSQL) queryRow(ctx context.Context, text string, args []any, dest any) error {
	missing := sql.ErrNoRows
	err := v.query(ctx, text, args, func(row pgx.Row) (bool, error) {
		missing = nil
		return false, row.Scan(dest)
	})
	return cmp.Or(err, missing)
}
