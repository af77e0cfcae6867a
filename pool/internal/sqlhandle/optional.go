package sqlhandle

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// A handle has all of a driver's optional interfaces. Where the driver lacks one,
// this file makes the calls that database/sql would have made.

// execDirectly returns ErrSkip if the driver runs only prepared statements.
func execDirectly(ctx context.Context, raw driver.Conn, query string, args []driver.NamedValue) (_ driver.Result, err error) {
	execer, hasContext := raw.(driver.ExecerContext)
	old, isOld := raw.(driver.Execer) //nolint:staticcheck // Old drivers have no other.
	if !hasContext && !isOld {
		return nil, driver.ErrSkip
	}
	if args, err = convertArguments(raw, nil, args); err != nil {
		return nil, err
	}
	if hasContext {
		return execer.ExecContext(ctx, query, args)
	}
	return withoutContext(ctx, args, func(values []driver.Value) (driver.Result, error) { return old.Exec(query, values) })
}

// queryDirectly is like execDirectly.
func queryDirectly(ctx context.Context, raw driver.Conn, query string, args []driver.NamedValue) (_ driver.Rows, err error) {
	queryer, hasContext := raw.(driver.QueryerContext)
	old, isOld := raw.(driver.Queryer) //nolint:staticcheck // Old drivers have no other.
	if !hasContext && !isOld {
		return nil, driver.ErrSkip
	}
	if args, err = convertArguments(raw, nil, args); err != nil {
		return nil, err
	}
	if hasContext {
		return queryer.QueryContext(ctx, query, args)
	}
	return withoutContext(ctx, args, func(values []driver.Value) (driver.Rows, error) { return old.Query(query, values) })
}

func execPrepared(ctx context.Context, s driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	if execer, ok := s.(driver.StmtExecContext); ok {
		return execer.ExecContext(ctx, args)
	}
	return withoutContext(ctx, args, s.Exec) //nolint:staticcheck // Old drivers have no other.
}

func queryPrepared(ctx context.Context, s driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	if queryer, ok := s.(driver.StmtQueryContext); ok {
		return queryer.QueryContext(ctx, args)
	}
	return withoutContext(ctx, args, s.Query) //nolint:staticcheck // Old drivers have no other.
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
