package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// This file passes database/sql's calls on to the driver. Where a driver lacks
// an optional interface, it gets the calls that database/sql would have made.

func (l *lease) Ping(ctx context.Context) error {
	c, err := l.use(ctx)
	if err != nil {
		return err
	}
	return l.note(c.ping(ctx))
}

func (l *lease) CheckNamedValue(value *driver.NamedValue) error {
	c := l.conn.Load()
	if c == nil {
		return errLeaseEnded
	}
	if checker, ok := c.raw.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (l *lease) Begin() (driver.Tx, error) {
	return l.BeginTx(context.Background(), driver.TxOptions{})
}

func (l *lease) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c, err := l.use(ctx)
	if err != nil {
		return nil, err
	}
	l.txCtx = ctx
	tx, err := begin(ctx, c.raw, opts)
	return tx, l.note(err)
}

func (l *lease) exec(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	c, err := l.use(ctx)
	if err != nil {
		return nil, err
	}
	switch raw := c.raw.(type) {
	case driver.ExecerContext:
		result, err = raw.ExecContext(ctx, query, args)
	case driver.Execer: //nolint:staticcheck // Old drivers have no other.
		result, err = withoutContext(ctx, args, func(values []driver.Value) (driver.Result, error) { return raw.Exec(query, values) })
	}
	return result, l.ran(c, query, err)
}

func (l *lease) query(ctx context.Context, query string, args []driver.NamedValue) (rows driver.Rows, err error) {
	c, err := l.use(ctx)
	if err != nil {
		return nil, err
	}
	switch raw := c.raw.(type) {
	case driver.QueryerContext:
		rows, err = raw.QueryContext(ctx, query, args)
	case driver.Queryer: //nolint:staticcheck // Old drivers have no other.
		rows, err = withoutContext(ctx, args, func(values []driver.Value) (driver.Rows, error) { return raw.Query(query, values) })
	}
	return rows, l.ran(c, query, err)
}

func begin(ctx context.Context, raw driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	if beginner, ok := raw.(driver.ConnBeginTx); ok {
		return beginner.BeginTx(ctx, opts)
	}
	if level := sql.IsolationLevel(opts.Isolation); level != sql.LevelDefault {
		return nil, fmt.Errorf("sqlpool: the driver cannot set the isolation level %v: %w", level, errors.ErrUnsupported)
	}
	if opts.ReadOnly {
		return nil, fmt.Errorf("sqlpool: the driver has no read-only transactions: %w", errors.ErrUnsupported)
	}
	tx, err := raw.Begin() //nolint:staticcheck // Old drivers have no other.
	if err == nil && ctx.Err() != nil {
		_ = tx.Rollback() // the context's error is the one to report
		return nil, ctx.Err()
	}
	return tx, err
}

func prepare(ctx context.Context, raw driver.Conn, query string) (driver.Stmt, error) {
	if preparer, ok := raw.(driver.ConnPrepareContext); ok {
		return preparer.PrepareContext(ctx, query)
	}
	s, err := raw.Prepare(query)
	if err == nil && ctx.Err() != nil {
		_ = s.Close() // the context's error is the one to report
		return nil, ctx.Err()
	}
	return s, err
}

// withoutContext makes a call of the kind that knows neither contexts nor names.
func withoutContext[R any](ctx context.Context, args []driver.NamedValue, call func([]driver.Value) (R, error)) (none R, err error) {
	values := make([]driver.Value, 0, len(args))
	for _, arg := range args {
		if arg.Name != "" {
			return none, fmt.Errorf("sqlpool: the driver takes no named parameters, such as %q: %w", arg.Name, errors.ErrUnsupported)
		}
		values = append(values, arg.Value)
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return call(values)
}
