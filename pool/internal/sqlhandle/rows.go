package sqlhandle

import (
	"database/sql/driver"
	"io"
	"reflect"
)

// checkedRows belong to a statement that came through the DB and may begin a
// transaction. The session can be asked only when they are closed. All other rows
// reach the caller as the driver made them.
//
// Where the driver's rows lack an optional method, the answer is the one that
// database/sql would assume.
type checkedRows struct {
	driver.Rows
	handle *handle
}

func (r *checkedRows) Close() error {
	h := r.handle
	if err := r.Rows.Close(); err != nil || h.conn == nil || h.carried {
		return err
	}
	h.unsure = true
	return h.check(h.ctx)
}

func (r *checkedRows) HasNextResultSet() bool {
	sets, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *checkedRows) NextResultSet() error {
	if sets, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return sets.NextResultSet()
	}
	return io.EOF
}

func (r *checkedRows) ColumnTypeScanType(index int) reflect.Type {
	if types, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return types.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}

func (r *checkedRows) ColumnTypeDatabaseTypeName(index int) string {
	if types, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return types.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *checkedRows) ColumnTypeLength(index int) (length int64, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return types.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *checkedRows) ColumnTypeNullable(index int) (nullable, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return types.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *checkedRows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	if types, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return types.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}

// emptyRows stand in for rows without columns that have been read and closed.
type emptyRows struct{ left int }

func (*emptyRows) Columns() []string { return nil }
func (*emptyRows) Close() error      { return nil }

func (r *emptyRows) Next([]driver.Value) error {
	if r.left == 0 {
		return io.EOF
	}
	r.left--
	return nil
}
