//go:build go1.27

package sqlrows

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

var _ driver.RowsColumnScanner = (*rows)(nil)

// ScanColumn leaves to database/sql what that can convert. pgx scans the rest, such as slices and ranges.
func (r *rows) ScanColumn(ctx driver.ScanContext, i int, dest any) error {
	target := reflect.ValueOf(dest)
	isNil := dest == nil || target.Kind() == reflect.Pointer && target.IsNil()
	if !isNil && needsPgx(target.Type()) {
		return r.types.Scan(r.fields[i].DataTypeOID, r.fields[i].Format, r.source.RawValues()[i], dest)
	}
	value, err := r.value(i)
	if err != nil {
		return err
	}
	return sql.ConvertAssign(ctx, dest, value)
}

// A type can point to itself, so the search for what a destination points to has an end.
const maxPointers = 8

func needsPgx(t reflect.Type) bool {
	for range maxPointers {
		switch {
		case t.Implements(reflect.TypeFor[sql.Scanner]()):
			return false
		case t.Implements(reflect.TypeFor[pgtype.ArraySetter]()), t.Implements(reflect.TypeFor[pgtype.BytesScanner]()):
			return true
		}
		switch t.Kind() {
		case reflect.Pointer:
			t = t.Elem()
		case reflect.Slice:
			return t.Elem().Kind() != reflect.Uint8
		case reflect.Struct:
			return !t.ConvertibleTo(reflect.TypeFor[time.Time]())
		case reflect.Map, reflect.Array, reflect.Func, reflect.Chan:
			return true
		default:
			return false
		}
	}
	return true
}
