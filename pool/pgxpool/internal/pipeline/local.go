package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/sqltext"
)

const (
	noTransaction   = 'I'
	openTransaction = 'T'
)

var (
	errBatchBegins = errors.New("pgxpool: a batch cannot begin a transaction under WithLocal or on a reader: send it inside one from BeginTx")
	errEnded       = errors.New("pgxpool: the transaction has been ended on the bare connection, and WithLocal's settings with it")
	errTooManyArgs = errors.New("pgxpool: a statement can have 65535 arguments at most")
	errNotBegun    = errors.New("pgxpool: BeginQuery has begun no transaction, so WithLocal's settings cannot hold")
)

// A Local runs statements under settings, for the holder of a connection. It has the methods of pgx.Conn.
// Each call has a transaction of its own, until Begin starts one for all that follow.
//
// It cannot leave statements to pgx, whose cache goes by their text alone. It does so only where pgx
// caches nothing that the settings could change: see bracket.go.
type Local struct {
	conn      *Conn
	settings  *local.Settings
	inTx      bool
	inBracket bool
	names     map[string]string // of statements that only it knows: see names.go
}

// Under returns a Local for settings that are not nil.
func (c *Conn) Under(settings *local.Settings) *Local { return &Local{conn: c, settings: settings} }

// Settings returns those that it was made with, or nil for a nil Local.
func (l *Local) Settings() *local.Settings {
	if l == nil {
		return nil
	}
	return l.settings
}

// IsOpen reports whether any statement on the connection would run under the settings, and so must go through l.
func (l *Local) IsOpen() bool { return l.inTx || l.inBracket }

// Begin starts a transaction with the settings, in one round trip. It is traced under beginCtx, which has them.
func (l *Local) Begin(ctx, beginCtx context.Context, sql string) error {
	if err := l.conn.sendBegin(ctx, beginCtx, sql, nil); err != nil {
		return err
	}
	if l.conn.pg.TxStatus() != openTransaction {
		return errNotBegun
	}
	l.Begun()
	return nil
}

// Begun records that the transaction has started. RunFirst can do that in Begin's place.
func (l *Local) Begun() { l.inTx = true }

// Ended records that the transaction has been committed or rolled back.
func (l *Local) Ended() { l.inTx = false }

// Exec is [pgx.Conn.Exec].
func (l *Local) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if l.isForPgx(Exec, sql, args) {
		return l.execInBracket(ctx, sql, args)
	}
	return l.runOne(ctx, Exec, sql, args).Tag()
}

// Query is [pgx.Conn.Query].
func (l *Local) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if l.isForPgx(Query, sql, args) {
		return l.queryInBracket(ctx, sql, args)
	}
	return l.runOne(ctx, Query, sql, args).Rows()
}

// QueryRow is [pgx.Conn.QueryRow].
func (l *Local) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if l.isForPgx(Query, sql, args) {
		rows, _ := l.queryInBracket(ctx, sql, args) // The rows repeat the error.
		return firstRow{rows}
	}
	return l.runOne(ctx, QueryRow, sql, args).Row()
}

// SendBatch is [pgx.Conn.SendBatch].
func (l *Local) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	c := l.conn
	switch {
	case b.Len() == 0:
		return c.conn.SendBatch(ctx, b)
	case pgx.FailedBatchResults(b, nil).Tx() != nil:
		return pgx.FailedBatchResults(b, errBatchBegins)
	case c.mode == pgx.QueryExecModeSimpleProtocol:
		return l.sendBatchInBracket(ctx, b)
	}
	call := l.newCall(ctx, sendBatch, b.Len(), options{})
	call.batch = b
	c.startTrace(call)
	for i := 0; i < b.Len() && call.err == nil; i++ {
		l.setStatement(call, i, b.QueuedQueries[i].SQL, b.QueuedQueries[i].Arguments)
	}
	return l.run(call).BatchResults()
}

func (l *Local) runOne(ctx context.Context, kind Kind, sql string, args []any) *Call {
	o, _ := takeOptions(kind, args)
	call := l.newCall(ctx, kind, 1, o)
	call.sql, call.args = sql, args
	l.conn.startTrace(call)
	l.setStatement(call, 0, sql, args)
	return l.run(call)
}

func (l *Local) setStatement(call *Call, i int, sql string, args []any) {
	s := &call.statements[i]
	s.text, s.vals, call.err = l.resolve(call.ctx, call.kind, sql, args)
	if len(s.vals) > math.MaxUint16 { // A pipeline would find out as it writes, and close the connection.
		call.err = errTooManyArgs
	}
	if call.options.mode == pgx.QueryExecModeExec && l.isPrepared(sql) {
		call.options.mode = pgx.QueryExecModeDescribeExec
	}
}

func (l *Local) newCall(ctx context.Context, kind Kind, statements int, o options) *Call {
	c := l.conn
	// The connection has one cache at most. Any other mode that needs a description gets a new one each time.
	// So does a failed transaction, where caching would also try to prepare the frame's statements, and fail.
	o.mode = cmp.Or(o.mode, c.mode)
	usesCache := o.mode == c.mode && c.cannotShare == nil && c.pg.TxStatus() != failedTransaction
	if !usesCache && o.mode != pgx.QueryExecModeExec {
		o.mode = pgx.QueryExecModeDescribeExec
	}
	call := c.common.emptyCall(ctx, kind, statements)
	call.settings, call.inTx, call.options = l.settings, l.inTx, o
	return call
}

// resolve returns the text and the values that pgx would send, or says why they must not be sent.
func (l *Local) resolve(ctx context.Context, kind Kind, sql string, args []any) (text string, vals []any, err error) {
	o, vals := takeOptions(kind, args)
	text, vals, err = o.rewrite(ctx, l.conn.conn, sql, vals)
	if err != nil {
		return "", nil, err
	}
	if named, isName := l.statementNamed(text); isName {
		text = named
	}
	if err := sqltext.CheckConfined(text); err != nil {
		return "", nil, fmt.Errorf("pgxpool: the statement cannot run under WithLocal or on a reader: %w", err)
	}
	return text, vals, nil
}

// checkState says why no statement can be sent now, if so.
func (l *Local) checkState() error {
	switch {
	case l.inBracket:
		return errBracketOpen
	case l.inTx && l.conn.pg.TxStatus() == noTransaction && !l.conn.pg.IsBusy():
		return errEnded
	}
	return nil
}

func (l *Local) getReady(call *Call) error {
	if err := l.checkState(); err != nil || l.conn.lookUp(call) {
		return err
	}
	return l.conn.prepare(call)
}

func (l *Local) run(call *Call) *Call {
	c := l.conn
	if call.err == nil {
		call.err = l.getReady(call)
	}
	if call.err == nil {
		_, call.err = c.encode(call)
	}
	if call.err != nil {
		call.Outcome = Refused
		return call
	}
	call.Outcome = Sent
	c.sendAlone(call, c.pg.StartPipeline(call.ctx))
	c.lend(call)
	return call
}
