package pipeline

import (
	"cmp"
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

// CanCarryBegin reports whether a call is ready for SendWithBegin. One that has yet to be
// prepared is not: that must happen inside the transaction, so that a failure aborts it.
func (c *Conn) CanCarryBegin(call *Call) bool {
	ready, ok := c.lookUp(call)
	return ready && ok && !c.usedByTracer
}

// SendWithBegin sends BEGIN and a call in one write. They share one Sync, so the server
// skips the call if BEGIN fails. Unless the call fails before the write, began is
// told how BEGIN went, which is traced under beginCtx. It sends and returns nothing if the
// call's tracer uses the connection, since that must happen inside the transaction.
//
// The rows are read from the connection as pgx's are, so no limit applies to their size.
func (c *Conn) SendWithBegin(beginCtx context.Context, begin string, call *Call, began func(error)) (*Stream, error) {
	call.conn = c
	if call.startTrace(); c.usedByTracer {
		call.End(pgconn.CommandTag{}, ErrUsedByTracer)
		return nil, nil
	}
	s := &Stream{conn: c, call: call}
	if s.err = c.encode(call); s.err != nil {
		s.Close()
		return s, s.err
	}
	if c.tracer != nil {
		beginCtx = c.tracer.TraceQueryStart(beginCtx, c.conn, pgx.TraceQueryStartData{SQL: begin})
	}
	s.pipeline = c.pg.StartPipeline(call.ctx)
	s.pipeline.SendQueryParams(begin, nil, nil, nil, nil)
	c.send(s.pipeline, call)
	_ = s.pipeline.Flush() // GetResults repeats its error.
	var end pgx.TraceQueryEndData
	reply, err := s.pipeline.GetResults()
	if reader, ok := reply.(*pgconn.ResultReader); ok {
		end.CommandTag, err = reader.Close()
	}
	if end.Err = err; err != nil {
		s.err = err
		s.Close()
	}
	began(err)
	if c.tracer != nil {
		c.tracer.TraceQueryEnd(beginCtx, c.conn, end)
	}
	if err != nil {
		return s, err
	}

	reply, s.err = s.pipeline.GetResults()
	if reader, ok := reply.(*pgconn.ResultReader); ok {
		s.Rows = pgx.RowsFromResultReader(c.conn.TypeMap(), reader)
	} else {
		s.Close()
	}
	return s, nil
}

// A Stream is the rows of a transaction's first statement. The connection is busy until they are closed.
type Stream struct {
	pgx.Rows
	conn     *Conn
	call     *Call // nil once they are closed
	pipeline *pgconn.Pipeline
	err      error
}

// Close reads the rest of the reply.
func (s *Stream) Close() {
	call := s.call
	if call == nil {
		return
	}
	if s.call = nil; s.Rows == nil {
		s.Rows = pgx.RowsFromResultReader(s.conn.conn.TypeMap(), nil)
	}
	s.Rows.Close()
	s.err = cmp.Or(s.err, s.Rows.Err())
	if s.pipeline != nil {
		s.err = cmp.Or(s.err, s.pipeline.Close())
	}
	s.conn.forgetIfStale(call, nil, s.err)
	call.End(s.CommandTag(), s.err)
}

// Err is [pgx.Rows.Err].
func (s *Stream) Err() error { return cmp.Or(s.err, s.Rows.Err()) }

// Conn is [pgx.Rows.Conn].
func (s *Stream) Conn() *pgx.Conn { return s.conn.conn }

// Next is [pgx.Rows.Next].
func (s *Stream) Next() bool {
	more := s.Rows.Next()
	if !more {
		s.Close()
	}
	return more
}

// Scan is [pgx.Rows.Scan].
func (s *Stream) Scan(dest ...any) error {
	defer s.closeIfFailed()
	return s.Rows.Scan(dest...)
}

// Values is [pgx.Rows.Values].
func (s *Stream) Values() ([]any, error) {
	defer s.closeIfFailed()
	return s.Rows.Values()
}

func (s *Stream) closeIfFailed() {
	if s.Rows.Err() != nil {
		s.Close()
	}
}

// Row returns the first row, for QueryRow.
func (s *Stream) Row() pgx.Row { return (*streamRow)(s) }

type streamRow Stream

func (r *streamRow) Scan(dest ...any) error { return scanFirst((*Stream)(r), dest) }
