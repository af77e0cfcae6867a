package bench_test

import (
	"context"
	"database/sql/driver"
	"io"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

const sqlEcho = "select $1::int"

// What sqlpool adds to database/sql, on a driver that does nothing.
func BenchmarkSQL(b *testing.B) { sqlsuite.Bench(b, nullDriver{}, sqlEcho) }

func BenchmarkSQLPostgres(b *testing.B) { sqlsuite.Bench(b, pgxConnector(b), sqlEcho) }

func BenchmarkSQLPostgresPaired(b *testing.B) { sqlsuite.BenchPaired(b, pgxConnector(b), sqlEcho) }

func pgxConnector(b *testing.B) driver.Connector {
	config, err := pgx.ParseConfig(testserver.NewPostgres(b, testserver.PostgresOptions{}).DSN())
	check(b, err)
	return stdlib.GetConnector(*config)
}

// nullDriver has the optional interfaces of a modern driver.
type nullDriver struct{}

func (d nullDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d nullDriver) Open(string) (driver.Conn, error)             { return d, nil }
func (d nullDriver) Driver() driver.Driver                        { return d }
func (d nullDriver) Begin() (driver.Tx, error)                    { return d, nil }
func (nullDriver) Prepare(string) (driver.Stmt, error)            { return nullStmt{}, nil }
func (nullDriver) Commit() error                                  { return nil }
func (nullDriver) Rollback() error                                { return nil }
func (nullDriver) Close() error                                   { return nil }
func (nullDriver) IsValid() bool                                  { return true }
func (nullDriver) ResetSession(context.Context) error             { return nil }

func (nullDriver) ExecContext(ctx context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	return nullStmt{}.ExecContext(ctx, args)
}

func (nullDriver) QueryContext(ctx context.Context, _ string, args []driver.NamedValue) (driver.Rows, error) {
	return nullStmt{}.QueryContext(ctx, args)
}

// A nullStmt lacks the methods without a context, which nothing calls.
type nullStmt struct{ driver.Stmt }

func (nullStmt) Close() error  { return nil }
func (nullStmt) NumInput() int { return 1 }

func (nullStmt) ExecContext(context.Context, []driver.NamedValue) (driver.Result, error) {
	return driver.ResultNoRows, nil
}

func (nullStmt) QueryContext(context.Context, []driver.NamedValue) (driver.Rows, error) {
	return &nullRows{}, nil
}

type nullRows struct{ read bool }

func (*nullRows) Columns() []string { return []string{"n"} }
func (*nullRows) Close() error      { return nil }

func (r *nullRows) Next(row []driver.Value) error {
	if r.read {
		return io.EOF
	}
	row[0], r.read = int64(1), true
	return nil
}
