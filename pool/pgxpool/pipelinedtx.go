package pgxpool

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// Conn and LargeObjects have no context, and that of Begin may be over. Their BEGIN gets this long.
const beginTimeout = time.Minute

// Begin is BeginTx with the server's default options.
func (q *Pipelined) Begin(ctx context.Context) (pgx.Tx, error) {
	return q.BeginTx(ctx, pgx.TxOptions{})
}

// BeginTx is [Pool.BeginTx], but saves a round trip: it takes a connection of its own and
// sends BEGIN with the first statement, which also reports BEGIN's error. An empty
// transaction sends nothing. With a BeginQuery or a CommitQuery, BEGIN is sent at once.
func (q *Pipelined) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	if txOptions.BeginQuery != "" || txOptions.CommitQuery != "" {
		return q.pool.BeginTx(ctx, txOptions)
	}
	c, err := q.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	s := c.session
	unsent, begin := s.pipelineConn().UnsentTx(txOptions)
	tx := &lazyTx{guarded: guardedTx{Tx: unsent}, common: s.owner.Pipelined().common, pgxConn: s.conn, unsent: true, ctx: ctx, begin: begin}
	tx.Tx = Tx{&tx.guarded, c}
	if settings := local.From(ctx); settings != nil {
		tx.guarded.local = s.pipeline.Under(settings)
	}
	if s.owner.keepOnCancel {
		tx.transaction = &cancelTx{&tx.guarded, s.monitor.Grace()}
	}
	return tx, nil
}

// A lazyTx is a transaction whose BEGIN waits for its first use. From then on it is the pool's own.
type lazyTx struct {
	Tx
	guarded guardedTx // Tx leads to it.
	common  *pipeline.Common
	pgxConn *pgx.Conn
	unsent  bool            // false once BEGIN has been sent, or never will be
	ctx     context.Context //nolint:containedctx // BEGIN is traced under the context of Begin
	begin   string
	failed  error // that of BEGIN
}

// began records how BEGIN went. If it failed the transaction is over, so that no statement
// can run outside it, unless nothing was sent and the next statement can try again.
func (tx *lazyTx) began(err error) {
	switch {
	case err == nil:
		tx.unsent = false
		if l := tx.guarded.local; l != nil {
			l.Begun()
		}
	case !pgconn.SafeToRetry(err) || tx.pgxConn.IsClosed():
		tx.failed = err
		tx.end()
	}
}

// end ends a transaction that the server does not have.
func (tx *lazyTx) end() {
	tx.transaction = tx.conn.session.pipeline.EndedTx()
	tx.unsent = false
}

// sendBegin sends BEGIN by itself, unless it has been sent. It returns BEGIN's error.
func (tx *lazyTx) sendBegin(ctx context.Context) error {
	if !tx.unsent {
		return tx.failed
	}
	err := checkInTx(ctx, tx.guarded.local)
	if err != nil {
		return err
	}
	if l := tx.guarded.local; l != nil {
		err = monitor.WithContextError(ctx, l.Begin(ctx, tx.ctx, tx.begin))
	} else {
		_, err = tx.transaction.Exec(ctx, tx.begin)
	}
	tx.began(err)
	return err
}

// unsentBegin is a lazyTx as a [pipeline.Begin].
type unsentBegin struct{ tx *lazyTx }

func (b unsentBegin) Statement() (context.Context, string) { return b.tx.ctx, b.tx.begin }
func (b unsentBegin) Send(ctx context.Context) error       { return b.tx.sendBegin(ctx) }
func (b unsentBegin) Sent(err error)                       { b.tx.began(err) }

// first sends BEGIN with a statement if it can. If it returns neither a call nor an error,
// the transaction has begun and the statement is yet to be run.
func (tx *lazyTx) first(ctx context.Context, kind pipeline.Kind, sql string, args []any) (*pipeline.Call, error) {
	if !tx.unsent {
		return nil, tx.failed
	}
	if err := checkInTx(ctx, tx.guarded.local); err != nil {
		return nil, err
	}
	if call := tx.common.NewCall(ctx, kind, sql, args); call != nil {
		tx.conn.session.pipeline.RunFirst(call, unsentBegin{tx})
		if call.Outcome != pipeline.Withdrawn {
			return call, nil
		}
		call.End(pgconn.CommandTag{}, nil)
	}
	return nil, tx.sendBegin(ctx)
}

func (tx *lazyTx) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	switch call, err := tx.first(ctx, pipeline.Exec, sql, arguments); {
	case call != nil:
		return call.Tag()
	case err != nil:
		return pgconn.CommandTag{}, err
	}
	return tx.Tx.Exec(ctx, sql, arguments...)
}

func (tx *lazyTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	switch call, err := tx.first(ctx, pipeline.Query, sql, args); {
	case call != nil:
		return call.Rows()
	case err != nil:
		return failedRows{err: err}, err
	}
	return tx.Tx.Query(ctx, sql, args...)
}

func (tx *lazyTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	switch call, err := tx.first(ctx, pipeline.QueryRow, sql, args); {
	case call != nil:
		return call.Row()
	case err != nil:
		return failedRow{err}
	}
	return tx.Tx.QueryRow(ctx, sql, args...)
}

func (tx *lazyTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	if err := tx.sendBegin(ctx); err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return tx.Tx.SendBatch(ctx, b)
}

func (tx *lazyTx) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	if err := tx.sendBegin(ctx); err != nil {
		return 0, err
	}
	return tx.Tx.CopyFrom(ctx, tableName, columnNames, rowSrc)
}

func (tx *lazyTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := tx.sendBegin(ctx); err != nil {
		return nil, err
	}
	return tx.Tx.Prepare(ctx, name, sql)
}

func (tx *lazyTx) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := tx.sendBegin(ctx); err != nil {
		return nil, err
	}
	return tx.Tx.Begin(ctx)
}

func (tx *lazyTx) LargeObjects() pgx.LargeObjects {
	tx.beginOrClose()
	return tx.Tx.LargeObjects()
}

func (tx *lazyTx) Conn() *pgx.Conn {
	tx.beginOrClose()
	return tx.pgxConn
}

// beginOrClose is sendBegin for a method that cannot fail. Without a transaction it closes
// the connection, or the caller's statements would commit one by one.
func (tx *lazyTx) beginOrClose() {
	if !tx.unsent && tx.failed == nil || tx.conn.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(tx.ctx), beginTimeout)
	defer cancel()
	if tx.sendBegin(ctx) != nil {
		_ = tx.pgxConn.Close(ctx) // The next statement reports that.
	}
}

func (tx *lazyTx) Commit(ctx context.Context) error {
	// While the first statement's rows are open, pgx does not know that the transaction has begun.
	// It would leave the closing to the pool, whose goroutine would race with the rows.
	if s := tx.conn.session; s != nil && s.pg.IsBusy() {
		defer tx.conn.Release()
		defer s.conn.Close(ctx)
		return tx.transaction.Commit(ctx)
	}
	if tx.conn.session == nil || !tx.unsent && tx.failed == nil {
		return tx.Tx.Commit(ctx)
	}
	err := tx.failed
	if err == nil && ctx.Err() != nil {
		err = notSentError{ctx.Err()}
	}
	_ = tx.Rollback(ctx) // It sends nothing.
	return err
}

func (tx *lazyTx) Rollback(ctx context.Context) error {
	if tx.conn.session == nil || !tx.unsent && tx.failed == nil {
		return tx.Tx.Rollback(ctx)
	}
	if tx.unsent {
		tx.end()
	}
	tx.conn.Release()
	return nil
}
