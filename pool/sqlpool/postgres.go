package sqlpool

import (
	"context"
	"database/sql/driver"
	"net"
	"reflect"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A session is a *pgconn.PgConn.
type session interface {
	Close(context.Context) error
	CleanupDone() chan struct{}
	Conn() net.Conn
	IsBusy() bool
	IsClosed() bool
	ParameterStatus(string) string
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

func classifyPostgres(err error) pool.DialFailure {
	switch state := sqlState(err); {
	case state == "53300":
		return pool.DialServerFull
	case strings.HasPrefix(state, "28"), state == "3D000":
		return pool.DialPermanent
	default:
		return pool.DialTransient
	}
}

func closeSession(s session) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = s.Close(ctx)
	select {
	case <-s.CleanupDone():
	case <-ctx.Done():
		_ = s.Conn().Close()
	}
}
