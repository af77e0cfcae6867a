package sqlhandle

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"runtime"
	"strings"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// This file reads what particular drivers know, without linking any of them.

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
	if inner = result(inner.MethodByName("PgConn")); !inner.IsValid() {
		return nil
	}
	s, _ := inner.Interface().(Session)
	return s
}

// ResetOnlyPings reports whether the connection is pgx's own, with no wrapper and with the
// empty ResetSession hook that pgx gives it. When in doubt, it says no.
func (c *Conn) ResetOnlyPings() bool {
	v := reflect.Indirect(reflect.ValueOf(c.Raw))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() != "github.com/jackc/pgx/v5/stdlib" {
		return false
	}
	hook := v.FieldByName("resetSessionFunc")
	if hook.Kind() != reflect.Func || hook.IsNil() {
		return false
	}
	// Inlining would change the function's name, but not its file.
	file, _ := runtime.FuncForPC(hook.Pointer()).FileLine(hook.Pointer())
	return strings.Contains(file, "pgx/v5") && strings.HasSuffix(file, "/stdlib/sql.go")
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

// dialectOf recognises a driver by its package. lib/pq and go-sql-driver/mysql keep
// the status that ends each of the server's replies in a field, which it returns.
func dialectOf(c driver.Conn) (d dialect, status reflect.Value) {
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct {
		return untried, reflect.Value{}
	}
	switch pkg := v.Type().PkgPath(); {
	case strings.Contains(pkg, "sqlite"):
		return sqlite, reflect.Value{}
	case pkg == "github.com/lib/pq":
		d, status = postgres, v.FieldByName("txnStatus")
	case pkg == "github.com/go-sql-driver/mysql":
		d, status = mysql, v.FieldByName("status")
	}
	if !status.CanUint() {
		return untried, reflect.Value{}
	}
	return d, status
}

// MySQLNumber returns the number of a server's error from go-sql-driver/mysql,
// which offers fields but no methods. Any other error has number 0.
func MySQLNumber(err error) uint64 {
	for ; err != nil; err = errors.Unwrap(err) {
		if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct && v.Type().Name() == "MySQLError" {
			if field := v.FieldByName("Number"); field.CanUint() {
				return field.Uint()
			}
		}
	}
	return 0
}

// sqlState returns the SQLSTATE of a PostgreSQL error, or "".
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
