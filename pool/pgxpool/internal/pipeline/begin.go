package pipeline

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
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
	// Statement returns the BEGIN, and the context under which it is traced. That has the transaction's settings.
	Statement() (context.Context, string)
	// Send sends it by itself.
	Send(context.Context) error
	// Sent is told how it went with another statement.
	Sent(error)
}

// RunFirst runs the first statement of a transaction, in one write with its BEGIN if it can. They share one Sync, so the
// server skips the statement if BEGIN fails. The rows stream. If the outcome is Withdrawn, the transaction must run the statement.
func (c *Conn) RunFirst(call *Call, begin Begin) {
	if c.usedByTracer || !c.canRun(call) {
		call.Outcome = Withdrawn
		return
	}
	beginCtx, beginSQL := begin.Statement()
	call.settings, call.inTx = local.From(beginCtx), true
	// Preparing must happen inside the transaction, so that a failure aborts it.
	carriesBegin := c.lookUp(call)
	if !carriesBegin {
		call.err = begin.Send(call.ctx)
	}
	call.Outcome = Refused
	if call.err == nil && c.setUp(call) {
		c.encodeAlone(call)
	}
	switch {
	case call.Outcome != Sent:
		return
	case carriesBegin:
		call.err = c.sendBegin(call.ctx, beginCtx, beginSQL, call)
		begin.Sent(call.err)
	default:
		c.sendAlone(call, c.pg.StartPipeline(call.ctx))
	}
	c.lend(call)
}

// lend has a call that was sent read its rows straight from the connection, which its caller holds.
func (c *Conn) lend(call *Call) {
	call.lender = c
	if call.err != nil {
		call.Outcome = Refused
	}
	if call.err != nil || call.copyReplies(0) {
		call.endStream()
	}
}

// sendBegin begins a transaction, with the settings of beginCtx, and traces that as pgx does.
// The statement of first, unless that is nil, goes in the same write.
func (c *Conn) sendBegin(ctx, beginCtx context.Context, sql string, first *Call) error {
	settings := local.From(beginCtx)
	if c.tracer != nil {
		beginCtx = c.tracer.TraceQueryStart(beginCtx, c.conn, pgx.TraceQueryStartData{SQL: sql})
	}
	tag, err := c.beginUnder(ctx, sql, settings, first)
	if c.tracer != nil {
		c.tracer.TraceQueryEnd(beginCtx, c.conn, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
	return err
}

// beginUnder is sendBegin without a trace. After an error the connection has no transaction.
func (c *Conn) beginUnder(ctx context.Context, sql string, settings *local.Settings, first *Call) (tag pgconn.CommandTag, err error) {
	p := c.pg.StartPipeline(ctx)
	c.noteDeallocations()
	c.sendCheck(p, settings, c.framePrepared)
	p.SendQueryParams(sql, nil, nil, nil, nil)
	sendSettings(p, settings, c.framePrepared)
	if first != nil {
		c.sendAlone(first, p)
	} else {
		_ = p.Sync() // GetResults repeats its error.
	}
	var reader *pgconn.ResultReader
	if err = receiveCheck(p, settings); err == nil {
		reader, err = nextReader(p)
	}
	if err == nil {
		tag, err = reader.Close()
	}
	if err == nil {
		err = skipReplies(p, len(settings.List()))
	}
	if err != nil || first == nil {
		err = cmp.Or(err, p.Close())
	}
	if err != nil {
		if first != nil {
			first.stream = stream{} // pgconn reuses the pipeline.
		}
		c.abortFrame(ctx, err)
	}
	return tag, err
}
