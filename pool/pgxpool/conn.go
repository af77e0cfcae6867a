package pgxpool

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Conn is one loan of a connection. It is not safe for concurrent use, and
// after Release or Hijack only Release may be called.
type Conn struct {
	session *session // nil once the loan has ended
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
		s.releaseWithCare()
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

// Conn returns the connection itself, for use until Release.
func (c *Conn) Conn() *pgx.Conn { return c.session.conn }

// Exec is [pgx.Conn.Exec].
func (c *Conn) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	tag, err := c.Conn().Exec(ctx, sql, arguments...)
	return tag, c.explainer(ctx).explain(err)
}

// Query is [pgx.Conn.Query].
func (c *Conn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return c.explainer(ctx).rows(c.Conn().Query(ctx, sql, args...))
}

// QueryRow is [pgx.Conn.QueryRow].
func (c *Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return c.explainer(ctx).row(c.Conn().QueryRow(ctx, sql, args...))
}

// SendBatch is [pgx.Conn.SendBatch].
func (c *Conn) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	results := c.Conn().SendBatch(ctx, b)
	if s := c.session; s.owner.keepOnCancel {
		return explainBatch(ctx, results, s.monitor.Grace())
	}
	return results
}

// CopyFrom is [pgx.Conn.CopyFrom].
func (c *Conn) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	n, err := c.Conn().CopyFrom(ctx, tableName, columnNames, rowSrc)
	return n, c.explainer(ctx).explain(err)
}

// Begin is [pgx.Conn.Begin].
func (c *Conn) Begin(ctx context.Context) (pgx.Tx, error) { return c.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [pgx.Conn.BeginTx].
func (c *Conn) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	tx, err := c.Conn().BeginTx(ctx, txOptions)
	if s := c.session; err == nil && s.owner.keepOnCancel {
		return &explainedTx{tx, s.monitor.Grace()}, nil
	}
	return tx, c.explainer(ctx).explain(err)
}

// Ping is [pgx.Conn.Ping].
func (c *Conn) Ping(ctx context.Context) error { return c.explainer(ctx).explain(c.Conn().Ping(ctx)) }

func (c *Conn) explainer(ctx context.Context) explainer {
	if !c.session.owner.keepOnCancel {
		return explainer{}
	}
	return explainerFor(ctx)
}
