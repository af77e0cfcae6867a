package sqlpool

import (
	"database/sql/driver"
	"reflect"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A session is a *pgconn.PgConn.
type session interface {
	pgfault.Conn
	IsBusy() bool
	IsClosed() bool
	TxStatus() byte
}

// sessionOf returns c.Conn().PgConn() for a connection of pgx's stdlib package,
// and nil for any other. An interface could not name those methods' results
// without linking pgx into every program. The names are constants at each call
// of MethodByName, or the linker would have to keep all methods of all types.
func sessionOf(c driver.Conn) session {
	inner := result(reflect.ValueOf(c).MethodByName("Conn"))
	if !inner.IsValid() {
		return nil
	}
	if inner = result(inner.MethodByName("PgConn")); !inner.IsValid() {
		return nil
	}
	s, _ := inner.Interface().(session)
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

// followFailover ends a lease whose session refused a write, if the session is
// left over from a failover.
func (l *lease) followFailover(c *conn) {
	switch c.pool.failover.Judge(c.pg, c.bornWritable) {
	case pgfault.ReplaceAll:
		c.pool.core.Reset()
	case pgfault.Replace:
		l.loan.Destroy()
	case pgfault.Keep:
	}
}
