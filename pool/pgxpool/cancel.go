package pgxpool

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// With KeepOnCancel a cancelled query ends with the server's error, where
// callers look for their context's. The wrappers in this file make it match both.

// A callContext adds the error of a call's context to the errors of its results.
// The zero value changes and allocates nothing.
type callContext struct {
	ctx context.Context //nolint:containedctx // rows fail long after their call has returned
}

func callContextOf(ctx context.Context) callContext {
	if ctx.Done() == nil {
		return callContext{}
	}
	return callContext{ctx}
}

func (c callContext) wrap(err error) error {
	if c.ctx == nil {
		return err
	}
	return monitor.WithContextError(c.ctx, err)
}

func (c callContext) rows(rows pgx.Rows, err error) (pgx.Rows, error) {
	if c.ctx == nil {
		return rows, err
	}
	return &cancelRows{Rows: rows, callContext: c}, c.wrap(err)
}

func (c callContext) row(row pgx.Row) pgx.Row {
	if c.ctx == nil {
		return row
	}
	return &cancelRow{row, c}
}

type cancelRows struct {
	pgx.Rows
	callContext
	err error // Close sets it, and lets go of the context.
}

func (r *cancelRows) Close() {
	r.Rows.Close()
	r.err, r.callContext = r.Err(), callContext{}
}

func (r *cancelRows) Err() error {
	if r.err != nil {
		return r.err
	}
	return r.wrap(r.Rows.Err())
}

type cancelRow struct {
	pgx.Row
	callContext
}

func (r *cancelRow) Scan(dest ...any) error { return r.wrap(r.Row.Scan(dest...)) }

type cancelBatch struct {
	pgx.BatchResults
	callContext
	tx pgx.Tx
}

func newCancelBatch(ctx context.Context, results pgx.BatchResults, grace time.Duration) pgx.BatchResults {
	b := &cancelBatch{BatchResults: results, callContext: callContextOf(ctx)}
	if tx := results.Tx(); tx != nil {
		b.tx = &cancelTx{tx, grace}
	}
	return b
}

func (b *cancelBatch) Exec() (pgconn.CommandTag, error) {
	tag, err := b.BatchResults.Exec()
	return tag, b.wrap(err)
}

func (b *cancelBatch) Query() (pgx.Rows, error) { return b.rows(b.BatchResults.Query()) }
func (b *cancelBatch) QueryRow() pgx.Row        { return b.row(b.BatchResults.QueryRow()) }
func (b *cancelBatch) Close() error             { return b.wrap(b.BatchResults.Close()) }
func (b *cancelBatch) Tx() pgx.Tx               { return b.tx }

// A notSentError is for a call whose context had ended before it began.
type notSentError struct{ cause error }

func (e notSentError) Error() string   { return "context already done: " + e.cause.Error() }
func (e notSentError) Unwrap() error   { return e.cause }
func (notSentError) SafeToRetry() bool { return true }

type cancelTx struct {
	pgx.Tx
	grace time.Duration
}

// Rollback is usually deferred with the context that has just ended, and pgx
// would then close the connection that the cancel request saved.
func (t *cancelTx) Rollback(ctx context.Context) error {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), t.grace)
		defer cancel()
	}
	return monitor.WithContextError(ctx, t.Tx.Rollback(ctx))
}

// Commit with a context that has ended sends no COMMIT. pgx would end the
// transaction by closing the connection, and this rolls it back instead.
func (t *cancelTx) Commit(ctx context.Context) error {
	if ctx.Err() != nil {
		if err := t.Rollback(ctx); errors.Is(err, pgx.ErrTxClosed) {
			return err
		}
		return notSentError{ctx.Err()}
	}
	return monitor.WithContextError(ctx, t.Tx.Commit(ctx))
}

func (t *cancelTx) Begin(ctx context.Context) (pgx.Tx, error) {
	nested, err := t.Tx.Begin(ctx)
	if err != nil {
		return nil, monitor.WithContextError(ctx, err)
	}
	return &cancelTx{nested, t.grace}, nil
}

func (t *cancelTx) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	tag, err := t.Tx.Exec(ctx, sql, arguments...)
	return tag, monitor.WithContextError(ctx, err)
}

func (t *cancelTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return callContextOf(ctx).rows(t.Tx.Query(ctx, sql, args...))
}

func (t *cancelTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return callContextOf(ctx).row(t.Tx.QueryRow(ctx, sql, args...))
}

func (t *cancelTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return newCancelBatch(ctx, t.Tx.SendBatch(ctx, b), t.grace)
}

func (t *cancelTx) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	n, err := t.Tx.CopyFrom(ctx, tableName, columnNames, rowSrc)
	return n, monitor.WithContextError(ctx, err)
}

func (t *cancelTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	description, err := t.Tx.Prepare(ctx, name, sql)
	return description, monitor.WithContextError(ctx, err)
}
