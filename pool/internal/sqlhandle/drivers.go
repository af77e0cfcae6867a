package sqlhandle

import (
	"database/sql/driver"
	"errors"
	"reflect"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// This file reads what particular drivers make public, without linking any of them.

// innermost looks through wrappers that give up their connection, as tracing drivers do.
func innermost(c driver.Conn) driver.Conn {
	for {
		switch wrapper := c.(type) {
		case interface{ Unwrap() driver.Conn }:
			c = wrapper.Unwrap()
		case interface{ Raw() driver.Conn }:
			c = wrapper.Raw()
		default:
			return c
		}
	}
}

// A Session is a *pgconn.PgConn.
type Session interface {
	pgfault.Conn
	IsBusy() bool
	IsClosed() bool
	TxStatus() byte
}

// sessionOf returns c.Conn().PgConn() for a connection of pgx's stdlib package,
// and nil for any other. An interface could not name those methods' results
// without linking pgx into every program. The names are constants at each call
// of MethodByName, or the linker would have to keep all methods of all types.
func sessionOf(c driver.Conn) Session {
	inner := result(reflect.ValueOf(c).MethodByName("Conn"))
	if !inner.IsValid() {
		return nil
	}
	inner = result(inner.MethodByName("PgConn"))
	if !inner.IsValid() {
		return nil
	}
	s, _ := inner.Interface().(Session)
	return s
}

// result calls method if it is a getter of a pointer, and returns that unless it is nil.
func result(method reflect.Value) reflect.Value {
	if !method.IsValid() {
		return reflect.Value{}
	}
	if t := method.Type(); t.NumIn() != 0 || t.NumOut() != 1 || t.Out(0).Kind() != reflect.Pointer {
		return reflect.Value{}
	}
	if v := method.Call(nil)[0]; !v.IsNil() {
		return v
	}
	return reflect.Value{}
}

// packageOf returns the import path of the package that defines c's type, if that is a struct.
func packageOf(c driver.Conn) string {
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct {
		return ""
	}
	return v.Type().PkgPath()
}

// MySQLNumber returns the number of a server's error from go-sql-driver/mysql,
// which offers fields but no methods. Any other error has number 0.
func MySQLNumber(err error) uint64 {
	for ; err != nil; err = errors.Unwrap(err) {
		v := reflect.Indirect(reflect.ValueOf(err))
		if v.Kind() == reflect.Struct && v.Type().Name() == "MySQLError" {
			if field := v.FieldByName("Number"); field.CanUint() {
				return field.Uint()
			}
		}
	}
	return 0
}
