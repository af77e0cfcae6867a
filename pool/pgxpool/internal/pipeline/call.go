package pipeline

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/sqltext"
)

// A longer batch has its round trip spread thinly already. A chain's own statements
// between its statements cost more than sharing would save on a fast network.
const maxStatements = 8

// A free call keeps room for so many statements at most. Under settings a batch may have any
// length, and the small calls that reuse its room would keep that alive for good.
const maxKeptStatements = 1024

// A Kind is the method that a caller used.
type Kind uint8

// The kinds of call.
const (
	Exec Kind = iota
	Query
	QueryRow
	sendBatch
)

// An Outcome is what became of a call's turn on a connection.
type Outcome uint8

// The outcomes.
const (
	Again     Outcome = iota // it has had no effect, and must wait for another turn
	ForPgx                   // nothing was sent, and pgx must run it
	Withdrawn                // nothing was sent, and it must start again on the pool: see ErrUsedByTracer
	Refused                  // it failed before it was sent, as in preparing or encoding
	Sent                     // it has a result, which may be an error
	Panicked                 // the caller's own code panicked on the runner's goroutine
)

// A Call is one statement or one pgx.Batch, from its caller's entry until its results have been read.
type Call struct {
	Member *batch.Member
	// OnAcquire and OnRelease may be set to trace the call's use of a connection.
	OnAcquire, OnRelease func(*pgx.Conn)

	common *Common
	kind   Kind
	// These are as the caller gave them, for the tracer.
	sql   string
	args  []any
	batch *pgx.Batch

	settings *local.Settings
	inTx     bool    // it runs in a transaction that has the settings already
	options  options // zero for a call that may share

	// The runner sets these under a Hold, so a caller that has left may read them.
	ctx      context.Context //nolint:containedctx // the trace ends when the rows are closed
	first    *Conn           // that of the call's first turn
	tracedOn *Conn           // nil unless the trace of its query or batch is open
	written  bool            // the server may have begun a statement

	// The rest is the runner's until it finishes the call.
	Outcome      Outcome
	Panic        any // nil if the code called runtime.Goexit
	Stack        []byte
	alone        bool // it must not share again
	undone       bool // the server has begun it, and rolled it back
	forPgx       bool // it must be left to pgx at its next turn
	statements   []statement
	err          error // that of the call as a whole, as from its commit
	size         int   // of the rows that were copied
	held         int   // what it has added to Common.held
	stream       stream
	scanner      *scanner // nil until the call has rows
	exposesTypes bool     // the caller has been given the scanner's map, and may keep it
	// lender is the connection whose type map scans the rows, if the call's own cannot.
	// keeps says that the call keeps it out of the pool. In a transaction, the transaction does that.
	lender *Conn
	keeps  bool
}

// A statement is one of a call's, with its reply.
type statement struct {
	text string // after named arguments were rewritten
	vals []any
	// description is that of the connection whose turn it is. It is nil for a statement that is sent without one.
	description *pgconn.StatementDescription
	encoded     pgx.ExtendedQueryBuilder
	result
}

// NewCall returns a call under the settings of ctx, or nil for a statement that must run as on the pool.
func (c *Common) NewCall(ctx context.Context, kind Kind, sql string, args []any) *Call {
	text, vals, ok := rewrite(ctx, sql, args)
	if !ok || plainSize(vals) > maxWrite {
		return nil
	}
	// pgx sends an Exec without arguments as a simple query, where $1 fails in another way.
	if kind == Exec && len(vals) == 0 && strings.Contains(text, "$") {
		return nil
	}
	call := c.emptyCall(ctx, kind, 1)
	call.sql, call.args = sql, args
	call.statements[0].text, call.statements[0].vals = text, vals
	return call
}

// NewBatchCall is NewCall for a batch.
func (c *Common) NewBatchCall(ctx context.Context, b *pgx.Batch) *Call {
	if b.Len() == 0 || b.Len() > maxStatements {
		return nil
	}
	call, size := c.emptyCall(ctx, sendBatch, b.Len()), 0
	call.batch = b
	for i, queued := range b.QueuedQueries {
		text, vals, ok := rewrite(ctx, queued.SQL, queued.Arguments)
		size += plainSize(vals)
		if !ok || size > maxWrite {
			call.free()
			return nil
		}
		call.statements[i].text, call.statements[i].vals = text, vals
	}
	return call
}

func (c *Common) emptyCall(ctx context.Context, kind Kind, statements int) *Call {
	call, reused := c.free.Get().(*Call)
	if !reused {
		call = &Call{common: c}
		call.Member = batch.NewMember(call, &c.Load)
	}
	call.ctx, call.kind, call.settings = ctx, kind, local.From(ctx)
	call.statements = slices.Grow(call.statements, statements)[:statements]
	return call
}

// rewrite applies named arguments, and reports whether the statement can share a connection. It refuses
// pgx's other options, and a program's own rewriter, which is given the connection and may do anything with it.
func rewrite(ctx context.Context, sql string, args []any) (text string, vals []any, ok bool) {
	text, vals = sql, args
	if len(args) > 0 && new(options).take(Query, args[0]) {
		if len(args) > 1 || !isNamedArgs(args[0]) {
			return "", nil, false
		}
		var err error
		text, vals, err = args[0].(pgx.QueryRewriter).RewriteQuery(ctx, nil, sql, nil)
		if err != nil {
			return "", nil, false
		}
	}
	// So many arguments that the protocol cannot count them would fail a whole write.
	return text, vals, len(vals) <= math.MaxUint16 && sqltext.Shareable(text)
}

func isNamedArgs(arg any) bool {
	switch arg.(type) {
	case pgx.NamedArgs, pgx.StrictNamedArgs:
		return true
	}
	return false
}

// plainSize adds up the arguments whose size shows without encoding them.
func plainSize(vals []any) (size int) {
	for _, value := range vals {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// isSimpleQuery reports whether pgx would send the call without preparing it, in the simple protocol. Only a
// call that is alone in its write goes so here: after a failure ahead of it, the server would never answer.
func (c *Call) isSimpleQuery() bool { return c.kind == Exec && len(c.statements[0].vals) == 0 }

// Context is the one under which the call waits and runs. A tracer may have replaced the caller's.
func (c *Call) Context() context.Context { return c.ctx }

// Acquired reports whether the call has had a turn on a connection.
func (c *Call) Acquired() bool { return c.first != nil }

// Tag ends a finished call of Exec.
func (c *Call) Tag() (pgconn.CommandTag, error) {
	s := &c.statements[0]
	tag, err := s.tag, c.errOf(s)
	if err != nil && c.isSimpleQuery() {
		tag = pgconn.CommandTag{} // a simple query, as pgx would send, has none if its commit fails
	}
	c.End(tag, err)
	return tag, err
}

// End ends the traces of a call that no runner has, and frees it.
func (c *Call) End(tag pgconn.CommandTag, err error) {
	defer c.free()
	c.endTraces(tag, err)
}

// Abandon ends the traces of a call whose member has left because of ctxErr, and
// returns the caller's error. The call stays with the runner.
func (c *Call) Abandon(ctxErr error) error {
	err := c.interrupted(ctxErr)
	c.endTraces(pgconn.CommandTag{}, err)
	return err
}

// Fail ends a call that got no connection for its turn because of err, and returns the caller's error.
func (c *Call) Fail(err error) error {
	switch {
	case c.first != nil && c.ctx.Err() != nil:
		err = c.interrupted(c.ctx.Err())
	case c.written:
		err = &cutShortError{err.Error(), err, true}
	}
	c.End(pgconn.CommandTag{}, err)
	return err
}

// Drop is End for a call that panicked. As in pgx, its query trace has no end.
func (c *Call) Drop() {
	c.Member.Receipt().Confirm()
	c.tracedOn = nil
	c.End(pgconn.CommandTag{}, nil)
}

func (c *Call) free() {
	c.dropResults()
	for i := range c.statements {
		s := &c.statements[i]
		s.text, s.vals, s.description = "", nil, nil
		_ = s.encoded.Build(nil, nil, nil) // It lets go of large arguments, and cannot fail without any.
	}
	if c.scanner != nil && !c.exposesTypes && cap(c.scanner.copied) <= 2*largeResult {
		c.common.scanners.Put(c.scanner)
	}
	if cap(c.statements) > maxKeptStatements {
		c.statements = nil
	}
	c.Member.Reset(context.Background())
	*c = Call{Member: c.Member, common: c.common, statements: c.statements[:0]}
	c.common.free.Put(c)
}
