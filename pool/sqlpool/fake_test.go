package sqlpool_test

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A fake is a driver that writes down the calls it gets. It fails the test if a
// connection gets two at once, or any after Close.
type fake struct {
	t *testing.T
	// These choose the optional interfaces. By default there are all of them.
	showConn func(*fakeConn) driver.Conn
	showStmt func(*fakeStmt) driver.Stmt
	// skips has Exec and Query return ErrSkip when there are arguments, as MySQL's driver does.
	skips bool

	mu      sync.Mutex
	calls   []string
	conns   []*fakeConn
	answers map[string]func(context.Context) error
	closes  int
}

// on decides what calls of a kind do, such as "ping". Nil restores success.
func (f *fake) on(kind string, answer func(context.Context) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answers == nil {
		f.answers = map[string]func(context.Context) error{}
	}
	f.answers[kind] = answer
}

func always(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func once(err error) func(context.Context) error {
	var spent atomic.Bool
	return func(context.Context) error {
		if spent.Swap(true) {
			return nil
		}
		return err
	}
}

func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *fake) record(ctx context.Context, kind, detail string) error {
	f.mu.Lock()
	f.calls = append(f.calls, strings.TrimSpace(kind+" "+detail))
	answer := f.answers[kind]
	f.mu.Unlock()
	if answer == nil {
		return nil
	}
	return answer(ctx)
}

// log returns the calls that begin with prefix.
func (f *fake) log(prefix string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

func (f *fake) expect(prefix string, want int) {
	f.t.Helper()
	if got := len(f.log(prefix)); got != want {
		f.t.Errorf("%d calls of %q, want %d; all: %q", got, prefix, want, f.log(""))
	}
}

func (f *fake) Connect(ctx context.Context) (driver.Conn, error) {
	if err := f.record(ctx, "connect", ""); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	c := &fakeConn{fake: f, id: len(f.conns), opened: time.Now()}
	f.conns = append(f.conns, c)
	if f.showConn != nil {
		return f.showConn(c), nil
	}
	return c, nil
}

func (f *fake) Driver() driver.Driver            { return f }
func (f *fake) Open(string) (driver.Conn, error) { return f.Connect(context.Background()) }

func (f *fake) Close() error {
	f.closes++
	return nil
}

// pool returns a pool on f that is closed with the test.
func (f *fake) pool(cfg sqlpool.Config) (*sqlpool.Pool, *sql.DB) {
	f.t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	p, err := sqlpool.New(f, cfg)
	ok(f.t, err)
	f.t.Cleanup(func() { ok(f.t, p.Close()) })
	return p, p.DB()
}

type fakeConn struct {
	fake                  *fake
	id                    int
	busy, closed, invalid atomic.Bool
	opened                time.Time
	age                   time.Duration // when it was closed
	resetWith             context.Context
}

func (c *fakeConn) do(ctx context.Context, kind string, details ...any) error {
	if c.closed.Load() || c.busy.Swap(true) {
		c.fake.t.Errorf("%s on connection %d, which is closed or busy", kind, c.id)
	}
	defer c.busy.Store(false)
	err := c.fake.record(ctx, kind, fmt.Sprintf("%#v on %d", details, c.id))
	if err != nil && ctx.Err() != nil {
		c.invalid.Store(true) // as real drivers drop a connection whose call is cut short
	}
	return err
}

func (c *fakeConn) Close() error {
	defer c.closed.Store(true)
	c.age = time.Since(c.opened)
	return c.do(context.Background(), "close")
}

func (c *fakeConn) IsValid() bool                  { return !c.invalid.Load() }
func (c *fakeConn) Ping(ctx context.Context) error { return c.do(ctx, "ping") }

func (c *fakeConn) ResetSession(ctx context.Context) error {
	c.resetWith = ctx
	return c.do(ctx, "reset")
}

func (c *fakeConn) Prepare(query string) (driver.Stmt, error) {
	return c.prepared(query), c.do(context.Background(), "prepare", query, "without context")
}

func (c *fakeConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return c.prepared(query), c.do(ctx, "prepare", query)
}

func (c *fakeConn) prepared(query string) driver.Stmt {
	s := &fakeStmt{conn: c, query: query}
	if c.fake.showStmt != nil {
		return c.fake.showStmt(s)
	}
	return s
}

func (c *fakeConn) Begin() (driver.Tx, error) { return c, c.do(context.Background(), "begin") }
func (c *fakeConn) Commit() error             { return c.do(context.Background(), "commit") }
func (c *fakeConn) Rollback() error           { return c.do(context.Background(), "rollback") }

func (c *fakeConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return c, c.do(ctx, "begin", opts)
}

func (c *fakeConn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return driver.RowsAffected(1), c.do(context.Background(), "exec", query, args)
}

func (c *fakeConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return fakeRows{c}, c.do(context.Background(), "query", query, args)
}

func (c *fakeConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if c.fake.skips && len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return driver.RowsAffected(1), c.do(ctx, "exec", query, args)
}

func (c *fakeConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.fake.skips && len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return fakeRows{c}, c.do(ctx, "query", query, args)
}

// Arguments that only one of a driver's converters understands.
type (
	forConn   struct{}
	forStmt   struct{}
	forColumn struct{}
	option    struct{}
)

func (*fakeConn) CheckNamedValue(v *driver.NamedValue) error {
	switch v.Value.(type) {
	case forConn:
		v.Value = "converted by the connection"
		return nil
	case option:
		return driver.ErrRemoveArgument
	}
	return driver.ErrSkip
}

type fakeStmt struct {
	conn   *fakeConn
	query  string
	closed bool
}

func (s *fakeStmt) do(ctx context.Context, kind string, args any) error {
	if s.closed {
		s.conn.fake.t.Errorf("%s on the closed statement %q", kind, s.query)
	}
	return s.conn.do(ctx, kind, s.query, args)
}

func (s *fakeStmt) Close() error {
	defer func() { s.closed = true }()
	return s.do(context.Background(), "deallocate", nil)
}

func (s *fakeStmt) NumInput() int { return strings.Count(s.query, "?") }

func (s *fakeStmt) Exec(args []driver.Value) (driver.Result, error) {
	return driver.RowsAffected(1), s.do(context.Background(), "run", args)
}

func (s *fakeStmt) Query(args []driver.Value) (driver.Rows, error) {
	return fakeRows{s.conn}, s.do(context.Background(), "fetch", args)
}

func (s *fakeStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), s.do(ctx, "run", args)
}

func (s *fakeStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return fakeRows{s.conn}, s.do(ctx, "fetch", args)
}

func (*fakeStmt) CheckNamedValue(v *driver.NamedValue) error {
	if v.Value == (forStmt{}) {
		v.Value = "converted by the statement"
		return nil
	}
	return driver.ErrSkip
}

func (s *fakeStmt) ColumnConverter(int) driver.ValueConverter { return s }

func (*fakeStmt) ConvertValue(v any) (driver.Value, error) {
	if v == (forColumn{}) {
		return "converted for the column", nil
	}
	return driver.DefaultParameterConverter.ConvertValue(v)
}

type fakeRows struct{ conn *fakeConn }

func (fakeRows) Columns() []string                     { return []string{"n"} }
func (fakeRows) Next([]driver.Value) error             { return io.EOF }
func (fakeRows) ColumnTypeDatabaseTypeName(int) string { return "MONEY" }
func (r fakeRows) Close() error                        { return r.conn.do(context.Background(), "finish") }

var errOrdinary = errors.New("an ordinary error")

func exec(db *sql.DB, query string, args ...any) error {
	_, err := db.ExecContext(context.Background(), query, args...)
	return err
}

func borrow(t *testing.T, db *sql.DB) *sql.Conn {
	t.Helper()
	conn, err := db.Conn(t.Context())
	ok(t, err)
	return conn
}

func prepare(t *testing.T, db *sql.DB, query string) *sql.Stmt {
	t.Helper()
	stmt, err := db.PrepareContext(t.Context(), query)
	ok(t, err)
	return stmt
}

func run(stmt *sql.Stmt, args ...any) error {
	_, err := stmt.ExecContext(context.Background(), args...)
	return err
}

type tenantKey struct{}

func asTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func tenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

// fill leaves n connections idle.
func fill(t *testing.T, db *sql.DB, n int) {
	t.Helper()
	for range n {
		defer borrow(t, db).Close()
	}
}
