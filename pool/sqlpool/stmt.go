package sqlpool

import (
	"context"
	"database/sql/driver"
	"slices"
)

// A stmt is a driver's statement for the length of one lease.
type stmt struct {
	lease  *lease
	raw    driver.Stmt
	query  string
	cached *cachedStatement // nil if it was prepared in this lease
}

// A convertingStmt shows ColumnConverter, which changes how database/sql
// converts arguments by being there at all.
type convertingStmt struct{ *stmt }

func (l *lease) Prepare(query string) (driver.Stmt, error) {
	return l.PrepareContext(context.Background(), query)
}

func (l *lease) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c, err := l.use(ctx)
	if err != nil {
		return nil, err
	}
	s := &l.first
	if s.lease != nil {
		s = new(stmt)
	}
	s.lease, s.query = l, query
	if s.cached = c.statements.take(query, c.loans); s.cached != nil {
		s.raw = s.cached.raw
	} else if s.raw, err = prepare(ctx, c.raw, query); err != nil {
		return nil, l.note(err)
	}
	c.open = append(c.open, s)
	if _, ok := s.raw.(driver.ColumnConverter); ok { //nolint:staticcheck // database/sql still uses it.
		return convertingStmt{s}, nil
	}
	return s, nil
}

// Close keeps the statement if database/sql is closing it only because the lease
// is over, as it does with those of DB.Prepare. Any other goes to the driver
// now, as it always did: a bulk copy, for one, is not finished until then.
func (s *stmt) Close() error {
	c := s.lease.conn.Load()
	if c == nil {
		return nil
	}
	i := slices.Index(c.open, s)
	if i < 0 {
		return nil
	}
	c.open = slices.Delete(c.open, i, i+1)
	switch {
	case s.cached != nil:
		s.cached.taken = false
		return nil
	case s.lease.returned:
		c.statements.keep(s.query, s.raw, c.loans)
		return nil
	default:
		return s.lease.note(s.raw.Close())
	}
}

// dropOpenStatements ends a lease's statements that outlive it, as those of
// Conn.PrepareContext can. Their own Close would come too late to reach the driver.
func (c *conn) dropOpenStatements() {
	for _, s := range c.open {
		if s.cached != nil {
			s.cached.taken = false
		} else {
			c.statements.discard(s.raw)
		}
	}
	c.open = slices.Delete(c.open, 0, len(c.open))
}

func (s *stmt) NumInput() int {
	if s.lease.conn.Load() == nil {
		return -1
	}
	return s.raw.NumInput()
}

func (s *stmt) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := s.raw.(driver.NamedValueChecker); ok && s.lease.conn.Load() != nil {
		return checker.CheckNamedValue(value)
	}
	return s.lease.CheckNamedValue(value)
}

func (s convertingStmt) ColumnConverter(index int) driver.ValueConverter {
	if converter, ok := s.raw.(driver.ColumnConverter); ok && s.lease.conn.Load() != nil { //nolint:staticcheck // As above.
		return converter.ColumnConverter(index)
	}
	return driver.DefaultParameterConverter
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	c, err := s.lease.use(ctx)
	if err != nil {
		return nil, err
	}
	if execer, ok := s.raw.(driver.StmtExecContext); ok {
		result, err = execer.ExecContext(ctx, args)
	} else {
		result, err = withoutContext(ctx, args, s.raw.Exec) //nolint:staticcheck // Old drivers have no other.
	}
	return result, s.lease.ran(c, s.query, err)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (rows driver.Rows, err error) {
	c, err := s.lease.use(ctx)
	if err != nil {
		return nil, err
	}
	if queryer, ok := s.raw.(driver.StmtQueryContext); ok {
		rows, err = queryer.QueryContext(ctx, args)
	} else {
		rows, err = withoutContext(ctx, args, s.raw.Query) //nolint:staticcheck // Old drivers have no other.
	}
	return rows, s.lease.ran(c, s.query, err)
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
