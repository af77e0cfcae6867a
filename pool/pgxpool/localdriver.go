package pgxpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/sqlrows"
)

// A localDriver is pgx's database/sql connection for the length of one loan. It leaves a call to pgx
// unless settings apply, and otherwise makes it as that would, through the loan.
type localDriver struct {
	*stdlib.Conn
	loan *Conn
}

// isPlain reports whether no settings apply to a call, or it will fail on a closed connection anyway.
func (d *localDriver) isPlain(ctx context.Context) bool {
	return !d.loan.hasSettings(ctx) || d.loan.session.pg.IsClosed()
}

func (d *localDriver) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if d.isPlain(ctx) {
		return d.Conn.ExecContext(ctx, query, args)
	}
	return d.exec(ctx, d.loan.runner(ctx), query, args)
}

func (*localDriver) exec(ctx context.Context, r runner, query string, args []driver.NamedValue) (driver.Result, error) {
	tag, err := r.Exec(ctx, query, appendValues(nil, args)...)
	if err != nil {
		return nil, driverError(err)
	}
	return driver.RowsAffected(tag.RowsAffected()), nil
}

func (d *localDriver) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if d.isPlain(ctx) {
		return d.Conn.QueryContext(ctx, query, args)
	}
	return d.query(ctx, d.loan.runner(ctx), query, args)
}

func (d *localDriver) query(ctx context.Context, r runner, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, _ := r.Query(ctx, query, appendValues([]any{sqlrows.Formats}, args)...)
	converted, err := sqlrows.New(rows, d.loan.session.conn.TypeMap())
	return converted, driverError(err)
}

func appendValues(values []any, args []driver.NamedValue) []any {
	for _, arg := range args {
		values = append(values, arg.Value)
	}
	return values
}

// driverError has database/sql try another connection if nothing was sent on this one.
func driverError(err error) error {
	if pgconn.SafeToRetry(err) {
		return driver.ErrBadConn
	}
	return err
}

var isolationLevels = map[sql.IsolationLevel]pgx.TxIsoLevel{
	sql.LevelDefault:         "",
	sql.LevelReadUncommitted: pgx.ReadUncommitted,
	sql.LevelReadCommitted:   pgx.ReadCommitted,
	sql.LevelRepeatableRead:  pgx.RepeatableRead,
	sql.LevelSnapshot:        pgx.RepeatableRead,
	sql.LevelSerializable:    pgx.Serializable,
}

func (d *localDriver) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if d.isPlain(ctx) {
		return d.Conn.BeginTx(ctx, opts)
	}
	level, known := isolationLevels[sql.IsolationLevel(opts.Isolation)]
	if !known {
		return nil, fmt.Errorf("unsupported isolation: %v", opts.Isolation)
	}
	options := pgx.TxOptions{IsoLevel: level}
	if opts.ReadOnly {
		options.AccessMode = pgx.ReadOnly
	}
	tx, err := d.loan.begin(ctx, options)
	if err != nil {
		return nil, err
	}
	return driverTx{ctx, tx}, nil
}

type driverTx struct {
	ctx context.Context //nolint:containedctx // database/sql gives a transaction's end no other
	tx  pgx.Tx
}

func (t driverTx) Commit() error   { return t.tx.Commit(t.ctx) }
func (t driverTx) Rollback() error { return t.tx.Rollback(t.ctx) }

// PrepareContext gives pgx no statement under settings: it would use that for the same text under any others.
func (d *localDriver) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if d.isPlain(ctx) {
		prepared, err := d.Conn.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		return &driverStmt{d, query, prepared.NumInput(), prepared}, nil
	}
	l, err := d.loan.local(ctx)
	if err != nil {
		return nil, err
	}
	description, err := l.Prepare(ctx, "", query)
	if err != nil {
		return nil, err
	}
	return &driverStmt{d, query, len(description.ParamOIDs), nil}, nil
}

// A driverStmt runs its text, as pgx's does, under the settings of each use.
type driverStmt struct {
	driver   *localDriver
	query    string
	inputs   int
	prepared driver.Stmt // nil until it is prepared or used without settings
}

func (s *driverStmt) NumInput() int { return s.inputs }

func (s *driverStmt) Close() error {
	if s.prepared == nil {
		return nil
	}
	return s.prepared.Close()
}

func (s *driverStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if !s.driver.isPlain(ctx) {
		return s.driver.exec(ctx, s.runner(ctx), s.query, args)
	}
	if err := s.prepareForPgx(ctx); err != nil {
		return nil, err
	}
	return s.driver.Conn.ExecContext(ctx, s.query, args)
}

func (s *driverStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if !s.driver.isPlain(ctx) {
		return s.driver.query(ctx, s.runner(ctx), s.query, args)
	}
	if err := s.prepareForPgx(ctx); err != nil {
		return nil, err
	}
	return s.driver.Conn.QueryContext(ctx, s.query, args)
}

// runner and prepareForPgx have the text count as prepared. Under some query modes its arguments would otherwise have no types.

func (s *driverStmt) runner(ctx context.Context) runner {
	r := s.driver.loan.runner(ctx)
	if l, ok := r.(*pipeline.Local); ok {
		l.Name(s.query, s.query)
	}
	return r
}

func (s *driverStmt) prepareForPgx(ctx context.Context) (err error) {
	if s.prepared == nil {
		s.prepared, err = s.driver.Conn.PrepareContext(ctx, s.query)
	}
	return err
}

// Exec and Query complete driver.Stmt. A handle never calls them.

func (*driverStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (*driverStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
