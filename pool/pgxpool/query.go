package pgxpool

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Exec runs sql on a connection that it borrows for the call.
func (p *Pool) Exec(ctx context.Context, sql string, arguments ...any) (tag pgconn.CommandTag, err error) {
	c, err := p.Acquire(ctx)
	if err == nil {
		defer c.Release()
		tag, err = c.Exec(ctx, sql, arguments...)
	}
	return tag, err
}

// CopyFrom is [pgx.Conn.CopyFrom] on a connection that it borrows for the call.
func (p *Pool) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (n int64, err error) {
	c, err := p.Acquire(ctx)
	if err == nil {
		defer c.Release()
		n, err = c.CopyFrom(ctx, tableName, columnNames, rowSrc)
	}
	return n, err
}

// Ping checks that the pool can get a connection on which the server answers.
func (p *Pool) Ping(ctx context.Context) error {
	return p.AcquireFunc(ctx, func(c *Conn) error { return c.Ping(ctx) })
}

// Query runs sql. The rows hold a connection until they are closed or read to
// their end. They are never nil, and their Err repeats the error.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	c, err := p.Acquire(ctx)
	if err != nil {
		return failedRows{err: err}, err
	}
	return c.queryAndRelease(ctx, sql, args)
}

// queryAndRelease hands the loan on to the rows.
func (c *Conn) queryAndRelease(ctx context.Context, sql string, args []any) (pgx.Rows, error) {
	handedOn := false
	defer c.releaseUnless(&handedOn)
	rows, err := c.Query(ctx, sql, args...)
	if err != nil {
		return failedRows{err: err}, err
	}
	r := c.session.rows.next()
	r.Rows, r.conn, handedOn = rows, c, true
	return r, nil
}

// QueryRow runs sql for its first row. The row holds a connection until its
// Scan, which also reports any error.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	c, err := p.Acquire(ctx)
	if err != nil {
		return failedRow{err}
	}
	return c.queryRowAndRelease(ctx, sql, args)
}

// queryRowAndRelease hands the loan on to the row.
func (c *Conn) queryRowAndRelease(ctx context.Context, sql string, args []any) pgx.Row {
	handedOn := false
	defer c.releaseUnless(&handedOn)
	row := c.QueryRow(ctx, sql, args...)
	r := c.session.row.next()
	r.Row, r.conn, handedOn = row, c, true
	return r
}

// SendBatch sends b. The results hold a connection until they are closed; if b
// begins a transaction, that holds it instead.
func (p *Pool) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	c, err := p.Acquire(ctx)
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return c.sendBatchAndRelease(ctx, b)
}

// sendBatchAndRelease hands the loan on to the results, or to their transaction.
func (c *Conn) sendBatchAndRelease(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	handedOn := false
	defer c.releaseUnless(&handedOn)
	results := &poolBatch{BatchResults: c.SendBatch(ctx, b), conn: c}
	if tx := results.BatchResults.Tx(); tx != nil {
		results.tx = &Tx{tx, c}
	}
	handedOn = true
	return results
}

// Begin is BeginTx with the server's default options.
func (p *Pool) Begin(ctx context.Context) (pgx.Tx, error) { return p.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx starts a [*Tx], which holds a connection until Commit or Rollback. The
// end of ctx does not roll it back.
func (p *Pool) BeginTx(ctx context.Context, txOptions pgx.TxOptions) (pgx.Tx, error) {
	c, err := p.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	handedOn := false
	defer c.releaseUnless(&handedOn)
	tx, err := c.BeginTx(ctx, txOptions)
	if err != nil {
		return nil, err
	}
	handedOn = true
	return &Tx{tx, c}, nil
}

// releaseUnless is deferred, so that neither an error nor a panic in an
// argument's encoder, a scanner or a tracer loses the connection.
func (c *Conn) releaseUnless(kept *bool) {
	if !*kept {
		c.Release()
	}
}
