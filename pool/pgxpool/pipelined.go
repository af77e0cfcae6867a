package pgxpool

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// ErrResultTooLarge is never returned: a large result of [Pipelined] streams, as on the pool.
//
// Deprecated: Remove any check for it.
var ErrResultTooLarge = errors.New("pgxpool: a pipelined result is too large")

// Pipelined runs statements on a pool so that, when callers outnumber connections, several
// share one round trip. Each still has its own transaction, result and error. With a
// connection free a statement runs at once. All methods are safe for concurrent use.
//
// The server stops a statement that holds a shared connection up for 50 ms. It is rolled back,
// and runs again on a connection of its own. So Pipelined is not for statements that have
// effects outside their transaction, or that depend on the session's state.
//
// A caller whose context ends after its statement was sent waits for the outcome, for about
// 100 ms at most. By then the server has run the statement, or will refuse to start it.
type Pipelined struct {
	pool   *Pool
	common *pipeline.Common // nil if the pool stands for one of a group
}

// Pipelined returns the pool's [Pipelined]. It needs no closing, and changes nothing
// about the pool's own methods.
func (p *Pool) Pipelined() *Pipelined {
	p.pipelinedOnce.Do(func() { p.pipelined.Store(newPipelined(p)) })
	return p.pipelined.Load()
}

func newPipelined(p *Pool) *Pipelined {
	if p.group != nil {
		return &Pipelined{pool: p}
	}
	q := &Pipelined{pool: p, common: p.pipelines()}
	if err := p.checkSharing(); err != nil {
		q.common.Stop(err)
	}
	return q
}

// live returns the Pipelined of the pool that has the core.
func (q *Pipelined) live() *Pipelined {
	if q.common == nil {
		return q.pool.live().Pipelined()
	}
	return q
}

// checkSharing says why the pool's settings rule sharing out, if so.
func (p *Pool) checkSharing() error {
	if p.hasLoanHook {
		return errors.New("PrepareConn, BeforeAcquire or AfterRelease must run for each caller")
	}
	return pipeline.CheckConfig(p.config.ConnConfig)
}

func (p *Pool) logger() *slog.Logger {
	return cmp.Or(p.config.Logger, slog.Default()).With("pool", p.Stats().Name)
}

// Exec is [Pool.Exec] on a connection that it may share.
func (q *Pipelined) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	call, c, err := q.doOne(ctx, pipeline.Exec, sql, arguments)
	switch {
	case err != nil:
		return pgconn.CommandTag{}, err
	case call != nil:
		return call.Tag()
	}
	defer c.Release()
	return c.Exec(ctx, sql, arguments...)
}

// Query is [Pool.Query] on a connection that it may share. Close the rows, as on the pool. Most are
// read whole before it returns, hold no connection and have a nil Conn, but large ones stream.
func (q *Pipelined) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	call, c, err := q.doOne(ctx, pipeline.Query, sql, args)
	switch {
	case err != nil:
		return failedRows{err: err}, err
	case call != nil:
		return call.Rows()
	}
	return c.queryAndRelease(ctx, sql, args)
}

// QueryRow is [Pool.QueryRow] on a connection that it may share.
func (q *Pipelined) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	call, c, err := q.doOne(ctx, pipeline.QueryRow, sql, args)
	switch {
	case err != nil:
		return failedRow{err}
	case call != nil:
		return call.Row()
	}
	return c.queryRowAndRelease(ctx, sql, args)
}

// SendBatch is [Pool.SendBatch] on a connection that it may share. The batch is one transaction, as on the
// pool. It returns once the results are in, unless they are large.
func (q *Pipelined) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	q = q.live()
	call, c, err := q.do(ctx, q.common.NewBatchCall(ctx, b), b.Len())
	switch {
	case err != nil:
		return pgx.FailedBatchResults(b, err)
	case call != nil:
		return call.BatchResults()
	}
	return c.sendBatchAndRelease(ctx, b)
}

// CopyFrom is [Pool.CopyFrom]: it takes a connection of its own.
func (q *Pipelined) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	return q.pool.CopyFrom(ctx, tableName, columnNames, rowSrc)
}

func (q *Pipelined) doOne(ctx context.Context, kind pipeline.Kind, sql string, args []any) (*pipeline.Call, *Conn, error) {
	q = q.live()
	return q.do(ctx, q.common.NewCall(ctx, kind, sql, args), 1)
}
