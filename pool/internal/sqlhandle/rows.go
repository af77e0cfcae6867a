package sqlhandle

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
)

// checkedRows are the rows of a query that may leave a transaction open. The driver
// learns of that only at their end, so their Close reports it to the query's caller.
type checkedRows struct {
	driver.Rows
	handle *handle
	query  string
	failed bool
}

func (h *handle) checkRows(query string, rows driver.Rows) driver.Rows {
	h.notePinned()
	checked := &checkedRows{Rows: rows, handle: h, query: query}
	if _, scans := rows.(rowScanner); scans {
		return scanningRows{checked}
	}
	return checked
}

func (r *checkedRows) note(err error) error {
	if err != nil && !errors.Is(err, io.EOF) {
		r.failed = true
	}
	return err
}

func (r *checkedRows) Next(row []driver.Value) error { return r.note(r.Rows.Next(row)) }

func (r *checkedRows) Close() error {
	err := r.note(r.Rows.Close())
	if r.handle.conn == nil {
		return err // A callback of Conn.Raw has kept them beyond the loan.
	}
	if r.failed {
		r.handle.refreshStatus(r.query)
	}
	return cmp.Or(err, r.handle.checkTransaction())
}

// The rest pass on the optional interfaces, with database/sql's defaults.

func (r *checkedRows) HasNextResultSet() bool {
	rows, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && rows.HasNextResultSet()
}

func (r *checkedRows) NextResultSet() error {
	if rows, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return r.note(rows.NextResultSet())
	}
	return io.EOF
}

func (r *checkedRows) ColumnTypeScanType(i int) reflect.Type {
	if rows, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return rows.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (r *checkedRows) ColumnTypeDatabaseTypeName(i int) string {
	if rows, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return rows.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *checkedRows) ColumnTypeLength(i int) (length int64, known bool) {
	if rows, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return rows.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *checkedRows) ColumnTypeNullable(i int) (nullable, known bool) {
	if rows, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return rows.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *checkedRows) ColumnTypePrecisionScale(i int) (precision, scale int64, known bool) {
	if rows, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return rows.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}

// scanningRows are the checkedRows of a driver.RowsColumnScanner, which has no default.
type scanningRows struct{ *checkedRows }

// A rowScanner is the part of that interface that can be named before Go 1.27.
type rowScanner interface{ NextRow() error }

func (r scanningRows) NextRow() error { return r.note(r.Rows.(rowScanner).NextRow()) }
