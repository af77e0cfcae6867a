package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
)

// Only pgx can put arguments into a simple query, or run a COPY. Under settings it does so inside a
// bracket: a transaction whose start and whose commit each take a round trip of their own.

var errBracketOpen = errors.New("conn busy: the results of a statement under WithLocal are still open")

// isForPgx reports whether a statement is to go in the simple protocol. One that the program has prepared
// does not: pgx would use that copy, with the types that it had under other settings.
func (l *Local) isForPgx(kind Kind, sql string, args []any) bool {
	o, _ := takeOptions(kind, args)
	return cmp.Or(o.mode, l.conn.mode) == pgx.QueryExecModeSimpleProtocol && !l.isPrepared(sql)
}

// checkForPgx checks a statement, and returns the arguments with which pgx will run exactly what was checked.
func (l *Local) checkForPgx(ctx context.Context, kind Kind, sql string, args []any) ([]any, error) {
	text, vals, err := l.resolve(ctx, kind, sql, args)
	o, given := takeOptions(kind, args)
	if err != nil || text == sql && o.rewriter == nil || isNamedArgs(o.rewriter) {
		return args, err
	}
	options := args[: len(args)-len(given) : len(args)-len(given)]
	return append(options, rewritten{text, vals}), nil // pgx uses the last rewriter.
}

// rewritten is what a program's own rewriter has returned. It might return something else the next time.
type rewritten struct {
	text string
	vals []any
}

func (r rewritten) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return r.text, r.vals, nil
}

// openBracket must be followed by closeBracket, unless it fails. Inside a transaction neither sends anything.
func (l *Local) openBracket(ctx context.Context) error {
	if err := l.checkState(); err != nil || l.inTx {
		return err
	}
	_, err := l.conn.beginUnder(ctx, begin.SQL, l.settings, nil)
	l.inBracket = err == nil
	return err
}

// closeBracket commits what the server has not failed, as it would a statement outside a transaction.
func (l *Local) closeBracket(ctx context.Context) (err error) {
	if !l.inBracket {
		return nil
	}
	c := l.conn
	if c.pg.TxStatus() == openTransaction {
		cutCommits := c.monitor.CutCommits()
		err = cmp.Or(c.pg.Exec(ctx, commit.SQL).Close(), c.checkCommit(cutCommits))
	}
	if c.pg.TxStatus() != noTransaction {
		c.cleanUp(ctx, (*pgconn.Pipeline).Sync)
	}
	l.inBracket = c.pg.TxStatus() != noTransaction && !c.pg.IsClosed()
	return err
}

// inBracketDo runs a call of pgx in a bracket. If that keeps it open, its results must close it.
func (l *Local) inBracketDo(ctx context.Context, call func() (keepOpen bool, err error)) (err error) {
	if err := l.openBracket(ctx); err != nil {
		return err
	}
	keepOpen := false
	defer func() { // An encoder or a tracer may panic.
		if !keepOpen {
			err = cmp.Or(err, l.closeBracket(ctx))
		}
	}()
	keepOpen, err = call()
	return err
}

func (l *Local) execInBracket(ctx context.Context, sql string, args []any) (tag pgconn.CommandTag, err error) {
	if args, err = l.checkForPgx(ctx, Exec, sql, args); err != nil {
		return tag, err
	}
	err = l.inBracketDo(ctx, func() (_ bool, err error) {
		tag, err = l.conn.conn.Exec(ctx, sql, args...)
		return false, err
	})
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return tag, nil
}

func (l *Local) queryInBracket(ctx context.Context, sql string, args []any) (pgx.Rows, error) {
	r := &bracketRows{bracket: bracket{local: l, ctx: ctx}}
	args, err := l.checkForPgx(ctx, Query, sql, args)
	if err == nil {
		err = l.inBracketDo(ctx, func() (_ bool, err error) {
			r.Rows, err = l.conn.conn.Query(ctx, sql, args...)
			return err == nil, err
		})
	}
	if err != nil {
		return &rows{err: err}, err
	}
	return r, nil
}

func (l *Local) sendBatchInBracket(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	for _, queued := range b.QueuedQueries {
		args, err := l.checkForPgx(ctx, sendBatch, queued.SQL, queued.Arguments)
		if err != nil {
			return pgx.FailedBatchResults(b, err)
		}
		queued.Arguments = args // pgx rewrites a batch in place too.
	}
	results := &bracketBatch{bracket: bracket{local: l, ctx: ctx}}
	err := l.inBracketDo(ctx, func() (bool, error) {
		results.BatchResults = l.conn.conn.SendBatch(ctx, b)
		return true, nil
	})
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return results
}

// CopyFrom is [pgx.Conn.CopyFrom].
func (l *Local) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = l.inBracketDo(ctx, func() (_ bool, err error) {
		if table, err = l.qualify(ctx, table); err == nil {
			n, err = l.conn.conn.CopyFrom(ctx, table, columns, source)
		}
		return false, err
	})
	if err != nil {
		return 0, err
	}
	return n, nil
}

const findSchema = `select nspname from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace
where c.oid = $1::pg_catalog.regclass`

// qualify names a table's schema, if the settings may decide it. pgx caches the columns' types by the table's name.
func (l *Local) qualify(ctx context.Context, table pgx.Identifier) (pgx.Identifier, error) {
	if len(table) != 1 || l.settings.Scope() == local.CustomScope {
		return table, nil
	}
	found := l.conn.pg.ExecParams(ctx, findSchema, [][]byte{[]byte(table.Sanitize())}, nil, nil, nil).Read()
	if found.Err != nil || len(found.Rows) != 1 {
		return nil, cmp.Or(found.Err, errNoSchema)
	}
	return pgx.Identifier{string(found.Rows[0][0]), table[0]}, nil
}

var errNoSchema = errors.New("pgxpool: the table to copy to was not found")
