package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// An opener makes transactions with one set of options.
type opener struct {
	options pgx.TxOptions
	begin   string
	batch   pgx.Batch // It has the options, but no statements.
}

// UnsentTx returns pgx's transaction, and the BEGIN that has yet to be sent for it. pgx
// makes a transaction without a round trip only for a batch, so this sends an empty one.
func (c *Conn) UnsentTx(options pgx.TxOptions) (tx pgx.Tx, begin string) {
	o := &c.opener
	if o.begin == "" || o.options != options {
		*o = opener{options: options}
		o.batch.BeginTx(options)
		o.begin, o.batch.QueuedQueries = o.batch.QueuedQueries[0].SQL, nil
	}
	return c.conn.SendBatch(context.Background(), &o.batch).Tx(), o.begin
}

// EndedTx returns a transaction that refuses all use, for one from UnsentTx that the server never got.
func (c *Conn) EndedTx() pgx.Tx { return pgx.FailedBatchResults(&c.opener.batch, nil).Tx() }

// A Begin is the unsent start of a transaction.
type Begin interface {
	// Statement returns the BEGIN, and the context under which it is traced.
	Statement() (context.Context, string)
	// Send sends it by itself.
	Send(context.Context) error
	// Sent is told how it went with another statement.
	Sent(error)
}

// RunFirst runs the first statement of a transaction, in one write with its BEGIN if it can. They share one Sync, so the
// server skips the statement if BEGIN fails. The rows stream. If the outcome is Withdrawn, pgx must run the statement.
func (c *Conn) RunFirst(call *Call, begin Begin) {
	if c.usedByTracer || !c.canRun(call) {
		call.Outcome = Withdrawn
		return
	}
	// Preparing must happen inside the transaction, so that a failure aborts it.
	carriesBegin := c.lookUp(call)
	if !carriesBegin {
		call.err = begin.Send(call.ctx)
	}
	call.Outcome = Refused
	if call.err == nil && c.setUp(call) {
		c.encodeAlone(call)
	}
	if call.Outcome != Sent {
		return
	}
	call.lender = c
	if carriesBegin {
		call.err = c.sendWithBegin(call, begin)
	} else {
		c.sendAlone(call, c.pg.StartPipeline(call.ctx))
	}
	if call.err != nil {
		call.Outcome = Refused
	}
	if call.err != nil || call.copyReplies(0) {
		call.endStream()
	}
}

func (c *Conn) sendWithBegin(call *Call, begin Begin) error {
	ctx, sql := begin.Statement()
	if c.tracer != nil {
		ctx = c.tracer.TraceQueryStart(ctx, c.conn, pgx.TraceQueryStartData{SQL: sql})
	}
	p := c.pg.StartPipeline(call.ctx)
	p.SendQueryParams(sql, nil, nil, nil, nil)
	c.sendAlone(call, p)
	var tag pgconn.CommandTag
	reader, err := nextReader(p)
	if err == nil {
		tag, err = reader.Close()
	}
	begin.Sent(err)
	if c.tracer != nil {
		c.tracer.TraceQueryEnd(ctx, c.conn, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
	return err
}
