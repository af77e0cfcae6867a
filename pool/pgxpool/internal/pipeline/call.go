package pipeline

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
)

// A Kind is the method that a caller used.
type Kind uint8

// The kinds of call.
const (
	Exec Kind = iota
	Query
	QueryRow
)

// An Outcome is what the runner did with a call.
type Outcome uint8

// The outcomes. After Again and Alone nothing has been written, and no query trace is open.
const (
	Again    Outcome = iota // the connection broke first, so the call must wait for another
	Alone                   // the call proved unfit to share the connection
	Refused                 // it failed before it was sent, as in preparing or encoding
	Sent                    // it has a result, which may be an error
	Panicked                // the caller's own code panicked on the runner's goroutine
)

// A Call is one statement, from its caller's entry until its result has been read.
type Call struct {
	Member *batch.Member
	// OnAcquire and OnRelease may be set to trace the call's use of a connection.
	OnAcquire, OnRelease func(*pgx.Conn)

	home *Calls
	kind Kind
	sql  string // as the caller gave them, for the tracer
	args []any
	text string // after named arguments were rewritten
	vals []any

	// The runner sets these under a Hold, so a caller that has left may read them.
	ctx     context.Context //nolint:containedctx // the trace ends when the rows are closed
	conn    *Conn           // nil until the call's turn comes
	traced  bool
	written bool // some of the statement may have reached the server

	// These are the runner's until it finishes the call.
	Outcome     Outcome
	Panic       any // nil if the code called runtime.Goexit
	Stack       []byte
	description *pgconn.StatementDescription
	result      result
}

// Calls keeps the calls of one pool for reuse. Its zero value is ready. Pools cannot share
// them, since a member's channel belongs to the synctest bubble in which it was made.
type Calls struct{ free sync.Pool }

// New returns a call, or nil for a statement that pgx must run itself.
func (calls *Calls) New(ctx context.Context, kind Kind, sql string, args []any) *Call {
	text, vals, ok := rewrite(ctx, sql, args)
	if !ok || !shareable(text) || bulky(vals) {
		return nil
	}
	// pgx sends an Exec without arguments as a simple query, where $1 fails in another way.
	if kind == Exec && len(vals) == 0 && strings.Contains(text, "$") {
		return nil
	}
	c, reused := calls.free.Get().(*Call)
	if !reused {
		c = &Call{home: calls}
		c.Member = batch.NewMember(c)
	}
	c.ctx, c.kind, c.sql, c.args, c.text, c.vals = ctx, kind, sql, args, text, vals
	return c
}

// rewrite applies named arguments. It refuses pgx's other options, and a program's
// own rewriter, which is given the connection and may do anything with it.
func rewrite(ctx context.Context, sql string, args []any) (text string, vals []any, ok bool) {
	if len(args) == 0 || !isOption(args[0]) {
		return sql, args, true
	}
	switch named := args[0].(type) {
	case pgx.NamedArgs, pgx.StrictNamedArgs:
		if len(args) == 1 {
			text, vals, err := named.(pgx.QueryRewriter).RewriteQuery(ctx, nil, sql, nil)
			return text, vals, err == nil
		}
	}
	return "", nil, false
}

// bulky reports whether the arguments plainly need a write of their own, and would only hold
// a batch up. So many that the protocol cannot count them would fail the whole write.
func bulky(vals []any) bool {
	size := 0
	for _, value := range vals {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size > maxWrite || len(vals) > math.MaxUint16
}

func isOption(arg any) bool {
	switch arg.(type) {
	case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID, pgx.QueryRewriter:
		return true
	}
	return false
}

// Acquired reports whether the call's turn on a connection came.
func (c *Call) Acquired() bool { return c.conn != nil }

// Tag ends a finished call of Exec.
func (c *Call) Tag() (pgconn.CommandTag, error) {
	tag, err := c.result.tag, c.result.err
	if err != nil && c.description == nil && len(c.vals) == 0 {
		tag = pgconn.CommandTag{} // a simple query, as pgx would send, has none if its commit fails
	}
	c.End(tag, err)
	return tag, err
}

// Explain replaces the error of a finished call with what f makes of it.
func (c *Call) Explain(f func(context.Context, error) error) { c.result.err = f(c.ctx, c.result.err) }

// End ends the traces of a call that no runner has, and frees it.
func (c *Call) End(tag pgconn.CommandTag, err error) {
	c.endTraces(tag, err)
	c.Member.Reset(context.Background(), nil)
	*c = Call{Member: c.Member, home: c.home, result: c.result.emptied()}
	c.home.free.Put(c)
}

// Abandon ends the traces of a call whose member has left because of ctxErr, and
// returns the caller's error. The call stays with the runner.
func (c *Call) Abandon(ctxErr error) error {
	err := c.interrupted(ctxErr)
	c.endTraces(pgconn.CommandTag{}, err)
	return err
}

func (c *Call) startTrace() {
	if tracer := c.conn.tracer; tracer != nil {
		defer c.conn.noteUse(c.conn.monitor.Reads())
		c.ctx = tracer.TraceQueryStart(c.ctx, c.conn.conn, pgx.TraceQueryStartData{SQL: c.sql, Args: c.args})
		c.traced = true
	}
}

func (c *Call) endTraces(tag pgconn.CommandTag, err error) {
	if c.conn != nil && c.OnRelease != nil {
		defer c.OnRelease(c.conn.conn)
	}
	if c.traced {
		c.conn.tracer.TraceQueryEnd(c.ctx, c.conn.conn, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
}

// EndAfterPanic is End for a call that Panicked. As in pgx, its query trace has no end.
func (c *Call) EndAfterPanic() {
	c.traced = false
	c.End(pgconn.CommandTag{}, nil)
}

// HandBack finishes a lone call, or else the members of a batch, for their callers to run alone.
func HandBack(lone *Call, b *batch.Batch) {
	if b == nil {
		b = &batch.Batch{Members: []*batch.Member{lone.Member}}
	}
	for _, m := range b.Members {
		m.Work.(*Call).Outcome = Alone
		m.Finish()
	}
}
