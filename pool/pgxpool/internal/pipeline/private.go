package pipeline

import (
	"reflect"
	"unsafe"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// pgx has no public way to its statement caches, or to the list of registered types.
// Caches of our own would prepare each statement twice and miss a DeallocateAll, and
// pgtype's Copy leaves registrations out. So this file, and no other, reaches private
// fields. It finds each by name and type, and if a version of pgx lacks one, nothing is
// pipelined. TestPgxHasThePrivateFields then fails.

// A statementCache is pgx's cache of prepared statements, or of their descriptions.
type statementCache interface {
	Get(sql string) *pgconn.StatementDescription
	Put(*pgconn.StatementDescription)
	Invalidate(sql string)
	GetInvalidated() []*pgconn.StatementDescription
	RemoveInvalidated()
}

// privates points into one connection. Only the connection's holder may follow the pointers.
type privates struct {
	prepared                 *map[string]*pgconn.StatementDescription
	statements, descriptions reflect.Value // each a statementCache, or nil if it is switched off

	types        *map[uint32]*pgtype.Type
	defaultTypes *map[reflect.Type]string
	// pgtype builds this index on demand, and drops it at each registration.
	typeIndex *map[reflect.Type]*pgtype.Type
}

func findPrivates(conn *pgx.Conn) (p privates, ok bool) {
	m := conn.TypeMap()
	p.statements, p.descriptions = field(conn, "statementCache"), field(conn, "descriptionCache")
	return p, isCache(p.statements) && isCache(p.descriptions) &&
		find(&p.prepared, conn, "preparedStatements") &&
		find(&p.types, m, "oidToType") &&
		find(&p.defaultTypes, m, "reflectTypeToName") &&
		find(&p.typeIndex, m, "reflectTypeToType")
}

// field returns a field of the struct that owner points to, or the zero Value.
func field(owner any, name string) reflect.Value {
	f := reflect.ValueOf(owner).Elem().FieldByName(name)
	if !f.IsValid() {
		return f
	}
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

func find[T any](to **T, owner any, name string) (ok bool) {
	if f := field(owner, name); f.IsValid() {
		*to, ok = f.Addr().Interface().(*T)
	}
	return ok
}

func isCache(f reflect.Value) bool {
	return f.Kind() == reflect.Interface && f.Type().Implements(reflect.TypeFor[statementCache]())
}

// cacheIn reads the field each time, since DeallocateAll replaces the caches.
func cacheIn(f reflect.Value) statementCache {
	cache, _ := f.Interface().(statementCache)
	return cache
}

// EndTx makes a transaction from [Conn.UnsentTx] refuse all further use, without a word to
// the server. It always succeeds on a connection that [NewConn] accepts.
func EndTx(tx pgx.Tx) (ok bool) {
	var closed *bool
	if ok = find(&closed, tx, "closed"); ok {
		*closed = true
	}
	return ok
}
