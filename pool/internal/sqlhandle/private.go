package sqlhandle

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unsafe"
)

// This file holds all that touches a private part of database/sql or of a driver.
// database/sql has no getters for its settings, and tells a driver neither which
// method it serves nor when a Stmt is closed. No DB is opened unless every field
// that is used here has the expected type.
//
// It writes to database/sql's fields for two purposes. takeOrders does the bookkeeping of the
// opener that queue.go replaces. detach and forget free a Stmt from handles that have ended.

// A layout has the private fields of database/sql's types.
type layout struct {
	mu, numOpen, openerCh, dep                      reflect.StructField // of DB
	maxOpen, maxIdleCount, maxLifetime, maxIdleTime reflect.StructField // of DB
	stmtMu, query, css                              reflect.StructField // of Stmt
	si                                              reflect.StructField // of driverStmt
	openStmt                                        reflect.StructField // of driverConn
	driverConn                                      reflect.Type

	err error
}

var fields = findLayout(reflect.TypeFor[sql.DB](), reflect.TypeFor[sql.Stmt]())

func findLayout(db, stmt reflect.Type) (l layout) {
	l.mu = l.find(db, "mu", "sync.Mutex")
	l.numOpen = l.find(db, "numOpen", "int")
	l.openerCh = l.find(db, "openerCh", "chan struct {}")
	l.dep = l.find(db, "dep", "map[sql.finalCloser]sql.depSet")
	l.maxOpen = l.find(db, "maxOpen", "int")
	l.maxIdleCount = l.find(db, "maxIdleCount", "int")
	l.maxLifetime = l.find(db, "maxLifetime", "time.Duration")
	l.maxIdleTime = l.find(db, "maxIdleTime", "time.Duration")
	l.stmtMu = l.find(stmt, "mu", "sync.Mutex")
	l.query = l.find(stmt, "query", "string")
	l.css = l.find(stmt, "css", "[]sql.connStmt")
	if l.err != nil {
		return l
	}
	entry := l.css.Type.Elem()
	dc, ds := l.find(entry, "dc", "*sql.driverConn"), l.find(entry, "ds", "*sql.driverStmt")
	if dc.Offset != 0 || entry.NumField() != 2 {
		l.err = unsupported(entry, "dc")
	}
	if l.err != nil {
		return l
	}
	l.driverConn = dc.Type.Elem()
	l.openStmt = l.find(l.driverConn, "openStmt", "map[*sql.driverStmt]bool")
	l.si = l.find(ds.Type.Elem(), "si", "driver.Stmt")
	return l
}

func (l *layout) find(owner reflect.Type, name, wantType string) reflect.StructField {
	field, found := owner.FieldByName(name)
	if !found || field.Type.String() != wantType {
		l.err = unsupported(owner, name)
	}
	return field
}

func unsupported(owner reflect.Type, field string) error {
	return fmt.Errorf("sqlpool: %s has changed %v.%s, and needs a newer Tidemark", runtime.Version(), owner, field)
}

// at returns the address of a field of the struct at owner.
func at[T any](owner unsafe.Pointer, field reflect.StructField) *T {
	return (*T)(unsafe.Add(owner, field.Offset))
}

// valueAt is at for a field whose type has no public name.
func valueAt(owner unsafe.Pointer, field reflect.StructField) reflect.Value {
	return reflect.NewAt(field.Type, unsafe.Add(owner, field.Offset)).Elem()
}

// A privateDB is the inside of a sql.DB.
//
// database/sql takes the lock of a handle that is not in use while it holds the DB's.
// So these methods, which take the DB's lock, must not be called from a handle's Close.
type privateDB struct {
	db     unsafe.Pointer
	mu     *sync.Mutex
	opener chan struct{} // has a token for each handle that the DB wants for its queue
}

func newPrivateDB(db *sql.DB) privateDB {
	p := unsafe.Pointer(db)
	return privateDB{p, at[sync.Mutex](p, fields.mu), *at[chan struct{}](p, fields.openerCh)}
}

func (p privateDB) settings() Settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Settings{
		MaxOpen: *at[int](p.db, fields.maxOpen),
		// The DB stores zero for its default, and a negative number for none.
		MaxIdle:  max(0, cmp.Or(*at[int](p.db, fields.maxIdleCount), DefaultMaxIdle)),
		Lifetime: at[time.Duration](p.db, fields.maxLifetime).Abs(), // see takeOrders
		IdleTime: *at[time.Duration](p.db, fields.maxIdleTime),
	}
}

// takeOrders follows the receipt of one of the opener's tokens. It takes the others too, and returns
// how many there were in all. The DB has counted each as an open handle, which this undoes.
func (p privateDB) takeOrders() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	orders := 1 + len(p.opener)
	for range orders - 1 {
		<-p.opener
	}
	*at[int](p.db, fields.numOpen) -= orders

	// A very short lifetime would end each spare handle before it reached its caller.
	// The DB ignores a negative one, and never stores one itself.
	lifetime := at[time.Duration](p.db, fields.maxLifetime)
	*lifetime = -lifetime.Abs()
	return orders
}

// A spareContext asks the DB for a handle, and ends if that would mean joining the queue.
// The DB calls Done once before it looks for room, and again only in order to wait.
type spareContext struct {
	context.Context
	looked bool
}

func (c *spareContext) Done() <-chan struct{} {
	if !c.looked {
		c.looked = true
		return nil
	}
	ctx, cancel := context.WithCancel(c.Context)
	cancel()
	c.Context = ctx
	return ctx.Done()
}

// A resetError is an error that ResetSession gets through to the caller. The DB ignores
// any but ErrBadConn, and then tries again if the same error is ErrBadConn. So it matches only once.
type resetError struct {
	cause   error
	matched atomic.Bool
}

func (e *resetError) Error() string { return e.cause.Error() }
func (e *resetError) Unwrap() error { return e.cause }

func (e *resetError) Is(target error) bool {
	return errors.Is(target, driver.ErrBadConn) && !e.matched.Swap(true)
}

// A privateStmt is the inside of a sql.Stmt.
type privateStmt struct {
	mu      *sync.Mutex
	entries *[]stmtEntry
}

// A stmtEntry mirrors connStmt, a Stmt's record of one handle that it was prepared on.
type stmtEntry struct{ dc, ds unsafe.Pointer }

func (e stmtEntry) is(s *stmt) bool { return *at[driver.Stmt](e.ds, fields.si) == s }

// maxSearched bounds the search for a new Stmt, which would otherwise take ever
// longer in a program that leaks them.
const maxSearched = 10_000

// anchor finds the Stmt that DB.Prepare is about to return for s, if there is one. It has
// database/sql close s along with that Stmt, and not with the handle, whose lock must be held.
func (p privateDB) anchor(s *stmt) *privateStmt {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := valueAt(p.db, fields.dep) // its keys are the open Stmts and handles
	if open.Len() > maxSearched {
		return nil
	}
	key := reflect.New(open.Type().Key()).Elem()
	for keys := open.MapRange(); keys.Next(); {
		key.SetIterKey(keys)
		candidate, isStmt := key.Interface().(*sql.Stmt)
		owner := unsafe.Pointer(candidate)
		if !isStmt || *at[string](owner, fields.query) != s.query {
			continue
		}
		found := privateStmt{at[sync.Mutex](owner, fields.stmtMu), at[[]stmtEntry](owner, fields.css)}
		if found.detach(s) {
			return &found
		}
	}
	return nil
}

// detach moves the entry of s, if that is the only one, to a handle that is never used or closed.
func (p privateStmt) detach(s *stmt) bool {
	if !p.mu.TryLock() {
		return false // Nobody else has the new Stmt yet, so this is another.
	}
	defer p.mu.Unlock()
	entries := *p.entries
	if len(entries) != 1 || !entries[0].is(s) {
		return false
	}
	valueAt(entries[0].dc, fields.openStmt).SetZero()
	entries[0].dc = reflect.New(fields.driverConn).UnsafePointer()
	return true
}

// forget drops the entry of s, whose loan is ending. database/sql would do so only at the
// Stmt's next use, so each Stmt would keep an entry for every caller of its last burst.
// That is left to database/sql if the lock is taken, since Stmt.Close may be waiting for the handle's.
func (p privateStmt) forget(s *stmt) {
	if p.mu.TryLock() {
		*p.entries = slices.DeleteFunc(*p.entries, func(e stmtEntry) bool { return e.is(s) })
		p.mu.Unlock()
	}
}

// oldStmtPC spares preparesForOldStmt the search for a name that it has found before.
var oldStmtPC atomic.Uintptr

// preparesForOldStmt says whether its caller, a handle's PrepareContext, serves a use of an existing Stmt.
func preparesForOldStmt() bool {
	// Before that frame come Callers, this function, PrepareContext, ctxDriverPrepare and prepareLocked.
	var pc [1]uintptr
	runtime.Callers(5, pc[:])
	if pc[0] == oldStmtPC.Load() {
		return pc[0] != 0
	}
	if runtime.FuncForPC(pc[0]-1).Name() != "database/sql.(*Stmt).prepareOnConnLocked" {
		return false
	}
	oldStmtPC.Store(pc[0])
	return true
}

// servedType returns the type of database/sql, such as "Conn", whose exported method the present driver call
// serves. It is empty for what database/sql does by itself. It is slow, and so is kept off the usual path.
func servedType() string {
	var pcs [24]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name, inPackage := strings.CutPrefix(frame.Function, "database/sql.(*")
		if receiver, method, _ := strings.Cut(name, ")."); inPackage && unicode.IsUpper(rune(method[0])) {
			return receiver
		}
	}
	return ""
}

// privateField returns a field of the connections of the driver in the package pkg. For
// any other driver, or a version without that field, the result is not valid.
func privateField(c driver.Conn, pkg, name string) reflect.Value {
	if packageOf(c) != pkg {
		return reflect.Value{}
	}
	return reflect.Indirect(reflect.ValueOf(c)).FieldByName(name)
}

// statusFields returns where lib/pq and go-sql-driver/mysql keep the status that ends each reply.
func statusFields(c driver.Conn) (pq, mysql reflect.Value) {
	return privateField(c, "github.com/lib/pq", "txnStatus"), privateField(c, "github.com/go-sql-driver/mysql", "status")
}

// SetLastReset sets the time by which pgx's ResetSession decides whether to ping. With any other driver it does nothing.
func (c *Conn) SetLastReset(t time.Time) {
	field := privateField(innermost(c.Raw), "github.com/jackc/pgx/v5/stdlib", "lastResetSessionTime")
	if field.CanAddr() && field.Type() == reflect.TypeFor[time.Time]() {
		*(*time.Time)(field.Addr().UnsafePointer()) = t
	}
}
