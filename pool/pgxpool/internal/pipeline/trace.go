package pipeline

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A call is traced once, however many turns it takes, with the connection of its first turn.
//
// A tracer is given that connection, and may use it to set a tenant. The traces of a batch all
// start before its first statement is sent, so every caller would get the last one's tenant.
// See TestPipelinedSharesNothingWithATracerThatRunsStatements.

var (
	// ErrUsedByTracer says that a tracer runs statements of its own.
	ErrUsedByTracer = errors.New("the tracer uses the connection, so each statement starts again on a connection of its own")

	errForPgx = errors.New("the statement starts again on a connection that cannot pipeline it")
)

// startTraces traces the call's loan, and if asked its query or batch, unless it has done so.
// It returns false if a tracer has used the connection.
func (c *Conn) startTraces(call *Call, andQuery bool) bool {
	c.traceAcquire(call)
	if andQuery && !c.usedByTracer {
		c.startTrace(call)
	}
	return !c.usedByTracer
}

// traceAcquire shows the pool's tracer the call's first connection.
func (c *Conn) traceAcquire(call *Call) {
	if call.first != nil {
		return
	}
	call.first = c
	if call.OnAcquire != nil {
		defer c.noteUse(c.monitor.Reads())
		call.OnAcquire(c.conn)
	}
}

// startTrace starts the trace of the call's query or batch, unless it has started.
func (c *Conn) startTrace(call *Call) {
	if c.tracer == nil || call.tracedOn != nil {
		return
	}
	defer c.noteUse(c.monitor.Reads())
	if call.kind != sendBatch {
		call.ctx = c.tracer.TraceQueryStart(call.ctx, c.conn, pgx.TraceQueryStartData{SQL: call.sql, Args: call.args})
		call.tracedOn = c
	} else if tracer, ok := c.tracer.(pgx.BatchTracer); ok {
		call.ctx = tracer.TraceBatchStart(call.ctx, c.conn, pgx.TraceBatchStartData{Batch: call.batch})
		call.tracedOn = c
	}
}

// noteUse follows a call of a tracer. readsBefore is what the monitor had counted until then.
func (c *Conn) noteUse(readsBefore uint32) {
	if c.monitor.Reads() != readsBefore {
		c.usedByTracer = true
		c.common.Stop(ErrUsedByTracer)
	}
}

func (c *Call) traceBatchQuery(data pgx.TraceBatchQueryData) {
	if on := c.tracedOn; on != nil {
		on.tracer.(pgx.BatchTracer).TraceBatchQuery(c.ctx, on.conn, data)
	}
}

func (c *Call) endTrace(tag pgconn.CommandTag, err error) {
	on := c.tracedOn
	c.tracedOn = nil
	switch {
	case on == nil:
	case c.kind == sendBatch:
		on.tracer.(pgx.BatchTracer).TraceBatchEnd(c.ctx, on.conn, pgx.TraceBatchEndData{Err: err})
	default:
		on.tracer.TraceQueryEnd(c.ctx, on.conn, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
}

// endTraces also ends the trace of the call's loan.
func (c *Call) endTraces(tag pgconn.CommandTag, err error) {
	if release := c.OnRelease; c.first != nil && release != nil {
		c.OnRelease = nil
		defer release(c.first.conn)
	}
	c.endTrace(tag, err)
}

// withdraw ends the traces of an unsent call, while the tracer may still use the connection.
func (c *Call) withdraw() Outcome {
	c.endTraces(pgconn.CommandTag{}, ErrUsedByTracer)
	return Withdrawn
}
