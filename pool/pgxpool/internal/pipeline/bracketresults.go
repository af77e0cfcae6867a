package pipeline

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
)

// A bracket is held open by results. It closes with them, and its commit can still fail them.
type bracket struct {
	local *Local          // nil once it is closed
	ctx   context.Context //nolint:containedctx // the commit belongs to the call that returned the results
	err   error
}

func (b *bracket) close() {
	if l := b.local; l != nil {
		ctx := b.ctx
		b.local, b.ctx = nil, nil // The pool's slab keeps closed rows alive.
		b.err = l.closeBracket(ctx)
	}
}

type bracketRows struct {
	pgx.Rows
	bracket
}

func (r *bracketRows) Close() {
	defer r.close()
	r.Rows.Close()
}

func (r *bracketRows) Err() error { return cmp.Or(r.Rows.Err(), r.err) }

// pgx's rows close themselves at their end and after an error, so these must too.

func (r *bracketRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

func (r *bracketRows) Scan(dest ...any) error { return r.closeIf(r.Rows.Scan(dest...)) }

func (r *bracketRows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	return values, r.closeIf(err)
}

func (r *bracketRows) closeIf(err error) error {
	if err != nil {
		r.Close()
	}
	return err
}

// FirstRow returns the row that QueryRow would, for the rows of the same query.
func FirstRow(rows pgx.Rows) pgx.Row { return firstRow{rows} }

type firstRow struct{ rows pgx.Rows }

func (r firstRow) Scan(dest ...any) error { return scanFirst(r.rows, dest) }

type bracketBatch struct {
	pgx.BatchResults
	bracket
}

// Failure is as for batchResults. pgx shows no error until a result is read.
func (*bracketBatch) Failure() error { return nil }
func (*bracketBatch) Discard()       {}

func (b *bracketBatch) Close() (err error) {
	defer func() { // A callback may panic.
		b.close()
		err = cmp.Or(err, b.err)
	}()
	return b.BatchResults.Close()
}
