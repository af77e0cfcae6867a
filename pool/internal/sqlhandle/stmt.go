package sqlhandle

import (
	"context"
	"database/sql/driver"
	"slices"
)

// A stmt is what database/sql takes for a prepared statement. One of DB.Prepare
// belongs to a group, and lasts from loan to loan. Any other is private: it is the
// driver's statement, for one loan.
type stmt struct {
	handle *handle
	query  string
	group  *group
	raw    driver.Stmt // of a private one, until it or its loan ends
}

func (h *handle) Prepare(query string) (driver.Stmt, error) {
	return h.PrepareContext(context.Background(), query)
}

func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c, err := h.enter(ctx)
	if err != nil {
		return nil, err
	}
	s, m := &stmt{handle: h, query: query}, byDBCall // as any statement for one use is treated
	if !h.skipped {
		m = caller()
	}
	if m == byDBPrepare || m == byStmt {
		s.group = h.connector.statements.join(h, query, m == byDBPrepare)
		if _, err = h.bind(ctx, s.group); err != nil {
			s.group.leave(h)
		}
	} else {
		h.closeForeign(query, newest)
		if s.raw, err = prepare(ctx, c.Raw, query); err == nil {
			c.statements.private = append(c.statements.private, s)
		}
	}
	if err = h.leave(err); err != nil {
		return nil, err
	}
	h.pinned = h.pinned || m == byOther
	h.shared = h.shared || m != byDBCall
	return s, nil
}

// bind returns the driver's statement for g on the handle's connection, and prepares it if need be.
func (h *handle) bind(ctx context.Context, g *group) (driver.Stmt, error) {
	c := h.conn
	if raw := c.statements.find(g); raw != nil {
		return raw, nil
	}
	h.closeForeign(g.query, g.born)
	raw, err := prepare(ctx, c.Raw, g.query)
	if err == nil {
		c.statements.add(g, raw)
	}
	return raw, err
}

// closeForeign closes the statements of query that other handles have left on the
// connection from before a time. pgx uses any open statement with the same text,
// with the types that it had then. Its Stmt may even be closed: database/sql does
// not say so to a handle that is in use.
func (h *handle) closeForeign(query string, before sequence) {
	s := &h.conn.statements
	if s.count == 0 || s.byQuery[query] == nil || !h.conn.sharesStatementsByText() {
		return
	}
	for _, raw := range s.remove(query, func(p *preparation) bool { return p.at < before && !h.holds(p.group) }) {
		_ = raw.Close() // a connection that has gone bad fails the call that follows
	}
}

// sharesStatementsByText is true of pgx, which an unknown wrapper may hide.
func (c *Conn) sharesStatementsByText() bool { return c.session.dialect == untried }

// Close of a private statement goes to the driver at once: a bulk copy, for one, is
// not finished until then.
func (s *stmt) Close() error {
	h := s.handle
	if g := s.group; g != nil {
		s.group = nil
		g.leave(h)
		return nil
	}
	raw := s.raw
	if raw == nil {
		return nil
	}
	s.raw = nil
	private := &h.conn.statements.private
	// Statements are mostly closed newest first.
	for i, open := range slices.Backward(*private) {
		if open == s {
			*private = slices.Delete(*private, i, i+1)
			break
		}
	}
	h.setInCall(true)
	return h.leave(raw.Close())
}

// NumInput and CheckNamedValue let every argument through: see convertArguments.
func (*stmt) NumInput() int                            { return -1 }
func (*stmt) CheckNamedValue(*driver.NamedValue) error { return nil }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	raw, args, err := s.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.handle.executed(execPrepared(ctx, raw, args))
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	raw, args, err := s.enter(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.handle.queried(queryPrepared(ctx, raw, args))
}

// enter begins a use, and returns the driver's statement and the arguments for it.
func (s *stmt) enter(ctx context.Context, args []driver.NamedValue) (driver.Stmt, []driver.NamedValue, error) {
	h, raw := s.handle, s.raw
	if raw == nil && s.group == nil {
		return nil, nil, errNoLoan
	}
	c, err := h.enter(ctx)
	if err != nil {
		return nil, nil, err
	}
	if raw == nil {
		raw, err = h.bind(ctx, s.group)
	}
	if err == nil {
		args, err = convertArguments(c.Raw, raw, args)
	}
	if err != nil {
		return nil, nil, h.leave(err)
	}
	h.noteStatement(s.query)
	return raw, args, nil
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
