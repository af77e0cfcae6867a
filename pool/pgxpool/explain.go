package pgxpool

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// With KeepOnCancel a cancelled query ends with the server's error, where
// callers look for their context's. The wrappers in this file make it match both.

// An explainer knows a call's context. The zero value changes and allocates nothing.
type explainer struct {
	ctx context.Context //nolint:containedctx // rows fail long after their call has returned
}

func explainerFor(ctx context.Context) explainer {
	if ctx.Done() == nil {
		return explainer{}
	}
	return explainer{ctx}
}

func (e explainer) explain(err error) error {
	if e.ctx == nil {
		return err
	}
	return monitor.Explain(e.ctx, err)
}

func (e explainer) rows(rows pgx.Rows, err error) (pgx.Rows, error) {
	if e.ctx == nil {
		return rows, err
	}
	return &explainedRows{Rows: rows, explainer: e}, e.explain(err)
}

func (e explainer) row(row pgx.Row) pgx.Row {
	if e.ctx == nil {
		return row
	}
	return &explainedRow{row, e}
}

type explainedRows struct {
	pgx.Rows
	explainer
	err error // set by Close, which lets go of the context
}

func (r *explainedRows) Close() {
	r.Rows.Close()
	r.err, r.explainer = r.Err(), explainer{}
}

func (r *explainedRows) Err() error {
	if r.err != nil {
		return r.err
	}
	return r.explain(r.Rows.Err())
}

type explainedRow struct {
	pgx.Row
	explainer
}

func (r *explainedRow) Scan(dest ...any) error { return r.explain(r.Row.Scan(dest...)) }

type explainedBatch struct {
	pgx.BatchResults
	explainer
	tx pgx.Tx
}

func explainBatch(ctx context.Context, results pgx.BatchResults, grace time.Duration) pgx.BatchResults {
	b := &explainedBatch{BatchResults: results, explainer: explainerFor(ctx)}
	if tx := results.Tx(); tx != nil {
		b.tx = &explainedTx{tx, grace}
	}
	return b
}

func (b *explainedBatch) Exec() (pgconn.CommandTag, error) {
	tag, err := b.BatchResults.Exec()
	return tag, b.explain(err)
}

func (b *explainedBatch) Query() (pgx.Rows, error) { return b.rows(b.BatchResults.Query()) }
func (b *explainedBatch) QueryRow() pgx.Row        { return b.row(b.BatchResults.QueryRow()) }
func (b *explainedBatch) Close() error             { return b.explain(b.BatchResults.Close()) }
func (b *explainedBatch) Tx() pgx.Tx               { return b.tx }

type explainedTx struct {
	pgx.Tx
	grace time.Duration
}

// Rollback is usually deferred with the context that has just ended, and pgx
// would then close the connection that the cancel request saved.
func (t *explainedTx) Rollback(ctx context.Context) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), t.grace)
		defer cancel()
	}
	return monitor.Explain(ctx, t.Tx.Rollback(ctx))
}

func (t *explainedTx) Commit(ctx context.Context) error {
	return monitor.Explain(ctx, t.Tx.Commit(ctx))
}

func (t *explainedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	nested, err := t.Tx.Begin(ctx)
	if err != nil {
		return nil, monitor.Explain(ctx, err)
	}
	return &explainedTx{nested, t.grace}, nil
}

func (t *explainedTx) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	tag, err := t.Tx.Exec(ctx, sql, arguments...)
	return tag, monitor.Explain(ctx, err)
}

func (t *explainedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return explainerFor(ctx).rows(t.Tx.Query(ctx, sql, args...))
}

func (t *explainedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return explainerFor(ctx).row(t.Tx.QueryRow(ctx, sql, args...))
}

func (t *explainedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return explainBatch(ctx, t.Tx.SendBatch(ctx, b), t.grace)
}

func (t *explainedTx) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	n, err := t.Tx.CopyFrom(ctx, tableName, columnNames, rowSrc)
	return n, monitor.Explain(ctx, err)
}

func (t *explainedTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	description, err := t.Tx.Prepare(ctx, name, sql)
	return description, monitor.Explain(ctx, err)
}
