package pipeline

import (
	"cmp"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errBatchClosed   = errors.New("batch already closed")
	errNoMoreResults = errors.New("no more results in batch")
)

// batchResults read a finished call of SendBatch, statement by statement.
type batchResults struct {
	pgx.BatchResults // It is nil, and only keeps this compiling if pgx adds a method.

	call      *Call // nil once they are closed
	next      int
	open      *rows     // those that were handed out last
	readSince time.Time // when those were, for the tracer
	err       error     // the first, after which nothing more is read
}

// BatchResults ends a finished call of SendBatch.
func (c *Call) BatchResults() pgx.BatchResults {
	b := &batchResults{call: c}
	if c.Outcome == Refused {
		b.err = c.explain(c.err)
		b.end()
	}
	return b
}

// Failure returns an error that is known before any result has been read.
func (b *batchResults) Failure() error {
	if b.call == nil {
		return b.err
	}
	for i := range b.call.statements {
		if err := b.call.errOf(&b.call.statements[i]); err != nil {
			return err
		}
	}
	return nil
}

// Discard makes Close skip the batch's callbacks. It is for results whose Failure is not nil.
func (b *batchResults) Discard() { b.err = b.Failure() }

func (b *batchResults) Tx() pgx.Tx { return nil }

func (b *batchResults) Exec() (pgconn.CommandTag, error) {
	s, err := b.advance()
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return b.endStatement(s, nil)
}

func (b *batchResults) Query() (pgx.Rows, error) {
	r := b.rows()
	return r, r.err
}

func (b *batchResults) QueryRow() pgx.Row { return (*row)(b.rows()) }

func (b *batchResults) rows() *rows {
	s, err := b.advance()
	if err != nil {
		return &rows{err: err}
	}
	r := b.call.rowsOf(s)
	r.batch, b.open = b, r
	if !s.described {
		r.Close()
	}
	return r
}

// advance moves on to the next statement.
func (b *batchResults) advance() (*statement, error) {
	b.closeRows()
	switch {
	case b.err != nil:
		return nil, b.err
	case b.call == nil:
		return nil, errBatchClosed
	case b.next == len(b.call.statements):
		return nil, errNoMoreResults
	}
	if b.call.tracedOn != nil {
		b.readSince = time.Now()
	}
	b.next++
	return b.call.open(b.next - 1), nil
}

func (b *batchResults) closeRows() {
	if b.open != nil {
		b.open.Close()
	}
}

func (b *batchResults) endRows(r *rows, s *statement) {
	b.open = nil
	r.tag, r.err = b.endStatement(s, r.err)
}

// endStatement returns how a statement went, for a caller who has had scanErr with its rows.
func (b *batchResults) endStatement(s *statement, scanErr error) (pgconn.CommandTag, error) {
	c := b.call
	if c.isStreaming(s) {
		c.endReply()
	}
	err := cmp.Or(scanErr, c.explain(s.err))
	if err == nil && !s.described { // The batch failed before its turn.
		err = c.explain(c.err)
	}
	b.err = cmp.Or(b.err, err)
	c.traceBatchQuery(pgx.TraceBatchQueryData{SQL: s.text, Args: s.vals, CommandTag: s.tag, Err: err, ReadStartTime: b.readSince})
	return s.tag, err
}

func (b *batchResults) Close() error {
	c := b.call
	if c == nil {
		return b.err
	}
	defer b.end() // A callback may panic.
	b.closeRows()
	for b.err == nil && b.call != nil && b.next < len(c.statements) {
		if read := c.batch.QueuedQueries[b.next].Fn; read == nil {
			_, _ = b.Exec() // It keeps its error.
		} else if err := read(b); err != nil {
			b.err = err
		}
	}
	if b.call != nil {
		b.closeRows()
		c.endStream()
		b.err = cmp.Or(b.err, c.explain(c.err))
	}
	return b.err
}

func (b *batchResults) end() {
	if c := b.call; c != nil {
		defer func() {
			b.call = nil
			c.End(pgconn.CommandTag{}, b.err)
		}()
		b.closeRows()
	}
}
