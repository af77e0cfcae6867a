package pgxpool

import (
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// poolRows release their connection when they end. pgx's rows drop their context
// and arguments when they close, so the slab keeps little memory alive.
type poolRows struct {
	pgx.Rows
	conn *Conn
}

func (r *poolRows) Close() {
	defer r.conn.Release()
	r.Rows.Close()
}

func (r *poolRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

func (r *poolRows) Scan(dest ...any) error {
	ok := false
	defer r.closeUnless(&ok)
	err := r.Rows.Scan(dest...)
	ok = err == nil
	return err
}

func (r *poolRows) Values() ([]any, error) {
	ok := false
	defer r.closeUnless(&ok)
	values, err := r.Rows.Values()
	ok = err == nil
	return values, err
}

// closeUnless is deferred, to follow a panic as well as an error.
func (r *poolRows) closeUnless(ok *bool) {
	if !*ok {
		r.Close()
	}
}

// A poolRow releases its connection in Scan.
type poolRow struct {
	pgx.Row
	conn *Conn
}

func (r *poolRow) Scan(dest ...any) error {
	defer r.conn.Release()
	// The slab outlives the row, and must not pin it. After a panic a further
	// Scan must not reach the connection either.
	row := r.Row
	r.Row = scannedRow
	err := row.Scan(dest...)
	if err != nil && err != pgx.ErrNoRows { //nolint:errorlint // only saves an allocation
		r.Row = failedRow{err}
	}
	return err
}

var scannedRow pgx.Row = failedRow{pgx.ErrNoRows}

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

// failedRows are those of a query that failed before it had any.
type failedRows struct {
	pgx.Rows // It is nil, and only keeps this compiling if pgx adds a method.
	err      error
}

func (r failedRows) Err() error                                 { return r.err }
func (r failedRows) Scan(...any) error                          { return r.err }
func (r failedRows) Values() ([]any, error)                     { return nil, r.err }
func (failedRows) Close()                                       {}
func (failedRows) Next() bool                                   { return false }
func (failedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (failedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (failedRows) RawValues() [][]byte                          { return nil }
func (failedRows) Conn() *pgx.Conn                              { return nil }
func (failedRows) TypeMap() *pgtype.Map                         { return nil }
