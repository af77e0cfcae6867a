package pgxpool

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Conn is one loan of a connection. It is not safe for concurrent use, and
// after Release or Hijack only Release may be called.
type Conn struct {
	session *session // It is nil once the loan has ended.
}

// Release ends the loan. A connection that is closed, busy or inside a
// transaction is not lent again. Further calls do nothing.
func (c *Conn) Release() {
	s := c.session
	if s == nil {
		return
	}
	c.session = nil
	if s.tracer != nil || s.monitor.RefusedWrite() || !s.reusable() {
		s.releaseSlow()
		return
	}
	s.lease.Release()
}

// Hijack takes the connection out of the pool for good. The caller must close
// it. It panics if the loan has ended.
func (c *Conn) Hijack() *pgx.Conn {
	s := c.session
	if s == nil {
		panic("cannot hijack already released or hijacked connection")
	}
	c.session = nil
	s.lease.Detach()
	return s.conn
}

// Conn returns the connection itself, for use until Release. It does not look at [WithLocal].
func (c *Conn) Conn() *pgx.Conn { return c.session.conn }

// Exec is [pgx.Conn.Exec].
func (c *Conn) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	tag, err := c.runner(ctx).Exec(ctx, sql, arguments...)
	return tag, c.callContext(ctx).wrap(err)
}

// Query is [pgx.Conn.Query].
func (c *Conn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return c.callContext(ctx).rows(c.runner(ctx).Query(ctx, sql, args...))
}

// QueryRow is [pgx.Conn.QueryRow].
func (c *Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return c.callContext(ctx).row(c.runner(ctx).QueryRow(ctx, sql, args...))
}

// SendBatch is [pgx.Conn.SendBatch].
func (c *Conn) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	results := c.runner(ctx).SendBatch(ctx, b)
	if tx := results.Tx(); tx != nil {
		results = guardedBatch{results, c.session.guard(tx)}
	}
	if s := c.session; s.owner.keepOnCancel {
		return newCancelBatch(ctx, results, s.monitor.Grace())
	}
	return results
}

// CopyFrom is [pgx.Conn.CopyFrom].
func (c *Conn) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	n, err := c.runner(ctx).CopyFrom(ctx, tableName, columnNames, rowSrc)
	return n, c.callContext(ctx).wrap(err)
}

// Begin is [pgx.Conn.Begin].
func (c *Conn) Begin(ctx context.Context) (pgx.Tx, error) { return c.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [pgx.Conn.BeginTx].
func (c *Conn) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	if c.session.owner.keepOnCancel && ctx.Err() != nil { // pgx closes a connection whose BEGIN fails.
		return nil, notSentError{ctx.Err()}
	}
	tx, err := c.begin(ctx, txOptions)
	if s := c.session; err == nil && s.owner.keepOnCancel {
		return &cancelTx{tx, s.monitor.Grace()}, nil
	}
	return tx, c.callContext(ctx).wrap(err)
}

func (c *Conn) begin(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	switch l, err := c.local(ctx); {
	case err != nil:
		return nil, err
	case l != nil:
		return c.beginLocal(ctx, l, options)
	}
	tx, err := c.Conn().BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return c.session.guard(tx), nil
}

// Ping is [pgx.Conn.Ping].
func (c *Conn) Ping(ctx context.Context) error { return c.callContext(ctx).wrap(c.Conn().Ping(ctx)) }

func (c *Conn) callContext(ctx context.Context) callContext {
	if !c.session.owner.keepOnCancel {
		return callContext{}
	}
	return callContextOf(ctx)
}
