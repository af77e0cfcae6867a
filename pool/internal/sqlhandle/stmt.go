package sqlhandle

import (
	"context"
	"database/sql/driver"
	"slices"
)

// A stmt is what database/sql takes for a prepared statement. It works for one loan.
type stmt struct {
	handle     *handle
	query      string
	raw        driver.Stmt // nil once it or its loan has ended
	kept       *stmtCopy   // set if the connection keeps raw afterwards
	preparedAt int64
	isNew      bool  // it is for a call of Prepare
	anchors    *text // set if its Close is that of a Stmt of the DB
}

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c, err := h.enterStatement(ctx)
	if err != nil {
		return nil, err
	}
	s := &stmt{handle: h, query: query}
	switch {
	case h.skipped:
		err = s.prepare(ctx)
	case preparesForOldStmt():
		err = s.reuseOrPrepare(ctx)
	default:
		s.isNew = true
		err = s.prepareAnew(ctx)
	}
	if err != nil {
		return nil, h.leave(err)
	}
	// Any statement that follows a Prepare in the same loan is a sql.Conn's or a sql.Tx's.
	h.pinned = h.pinned || s.isNew
	c.statements.lent = append(c.statements.lent, s)
	return s, h.leave(nil)
}

func (s *stmt) prepare(ctx context.Context) (err error) {
	s.preparedAt = s.handle.db.statements.now()
	s.raw, err = prepare(ctx, s.handle.conn.via, s.query)
	return err
}

// prepareAnew closes the connection's copy first. pgx would return that, without asking the server.
func (s *stmt) prepareAnew(ctx context.Context) error {
	all := &s.handle.conn.statements
	if old := all.available(s.query); old != nil {
		all.retire(old)
		if err := all.closeDue(); err != nil {
			return err
		}
	}
	return s.prepare(ctx)
}

func (s *stmt) reuseOrPrepare(ctx context.Context) error {
	all := &s.handle.conn.statements
	if c := all.available(s.query); c != nil && c.suits(s.handle) {
		s.raw, s.kept, c.lastLoan = c.raw, c, all.loans
		return nil
	}
	t := s.handle.db.statements.find(s.query)
	if err := s.prepareAnew(ctx); err != nil {
		return err
	}
	if t != nil {
		all.keep(s, t)
	}
	return nil
}

// keepNewStatement registers the Stmt, if the loan that is ending was for DB.Prepare.
func (h *handle) keepNewStatement() {
	all := &h.conn.statements
	if h.db.options.MaxStatements == 0 || len(all.lent) != 1 || !all.lent[0].isNew {
		return
	}
	s := all.lent[0]
	owner := h.db.private.anchor(s)
	if owner == nil {
		// There may be a Stmt all the same, and it must not get an older copy.
		h.db.statements.outdate(s.query, s.preparedAt)
		return
	}
	s.anchors = h.db.statements.add(s.query, s.preparedAt, owner)
	all.keep(s, s.anchors)
}

// Close goes to the driver at once, unless the connection keeps the statement: a bulk
// copy, for one, is not finished until then.
func (s *stmt) Close() error {
	if s.anchors != nil {
		s.anchors.remove(s.preparedAt)
		s.anchors = nil
	}
	raw := s.raw
	if raw == nil || s.kept != nil {
		return nil
	}
	s.raw = nil
	all := &s.handle.conn.statements
	all.lent = slices.DeleteFunc(all.lent, func(open *stmt) bool { return open == s })
	return s.handle.leave(raw.Close())
}

// NumInput and CheckNamedValue let every argument through: see convertArguments.
func (*stmt) NumInput() int                            { return -1 }
func (*stmt) CheckNamedValue(*driver.NamedValue) error { return nil }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	args, err := s.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	result, err := execPrepared(ctx, s.raw, args)
	return result, s.handle.leaveStatement(s.query, err)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	args, err := s.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	rows, err := queryPrepared(ctx, s.raw, args)
	return s.handle.leaveQuery(s.query, rows, err)
}

// enter begins a use, and returns the arguments for the driver.
func (s *stmt) enter(ctx context.Context, args []driver.NamedValue) ([]driver.NamedValue, error) {
	if s.raw == nil {
		return nil, errNoLoan
	}
	c, err := s.handle.enterStatement(ctx)
	if err != nil {
		return nil, err
	}
	return convertArguments(c.Raw, s.raw, args)
}

// Exec and Query complete driver.Stmt. Only a callback of Conn.Raw can reach them.

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), numbered(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), numbered(args))
}

func numbered(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return args
}
