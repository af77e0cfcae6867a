package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// Virtual time stops while a goroutine waits for a mutex, so no timer could end a deadlock here.
func TestABorrowerCanCloseAStatementOrReadAResultWhileOthersWait(t *testing.T) {
	for _, maxOpen := range []int{0, 7} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{MaxConns: 1})
			db.SetMaxOpenConns(maxOpen)
			stmt := prepare(t, db, "x")
			var callers sync.WaitGroup
			results := make(chan sql.Result, 25)
			queue := func(n int, use func() (sql.Result, error)) (held *sql.Conn) {
				held = borrow(t, db)
				for range n {
					callers.Go(func() {
						result, err := use()
						ok(t, err)
						results <- result
					})
				}
				synctest.Wait()
				return held
			}
			ok(t, queue(5, func() (sql.Result, error) { return stmt.Exec() }).Close())
			callers.Wait()

			held := queue(20, func() (sql.Result, error) { return db.Exec("y") })
			for range 5 {
				_, err := (<-results).RowsAffected()
				ok(t, err)
			}
			ok(t, errors.Join(stmt.Close(), held.Close()))
			callers.Wait()
			f.expect("exec", 20)
		})
	}
}

func TestLongHoldsBehindBothLimitsFailNobody(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 2})
		db.SetMaxOpenConns(4)
		f.on("exec", takes(2*time.Minute))
		var callers sync.WaitGroup
		for _, use := range holds {
			for range 4 {
				callers.Go(func() {
					for range 5 {
						use(t, db)
					}
				})
			}
		}
		callers.Wait()
		f.expect("connect", 2)
	})
}

func TestTheDBsStatsShowItsOwnLimitAndQueue(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		held, result := queueInTheDB(t, db, func() error { return exec(db, "x") })
		want := sql.DBStats{MaxOpenConnections: 1, OpenConnections: 1, InUse: 1, WaitCount: 1}
		if got := db.Stats(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		ok(t, errors.Join(held.Close(), <-result))
	})
}

func TestANewCallerFindsTheRoomThatSetMaxOpenConnsHasMade(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		db.SetMaxOpenConns(1)
		defer borrow(t, db).Close()
		var waiters sync.WaitGroup
		for range 5 {
			waiters.Go(func() { ok(t, exec(db, "x")) })
		}
		synctest.Wait()
		start := time.Now()
		db.SetMaxOpenConns(2)
		ok(t, exec(db, "x"))
		waiters.Wait()
		if waited := time.Since(start); waited > 10*time.Millisecond {
			t.Errorf("it waited %v", waited)
		}
	})
}

// queueInTheDB makes call wait inside database/sql, behind the Conn that it returns.
func queueInTheDB(t *testing.T, db *sql.DB, call func() error) (held *sql.Conn, result chan error) {
	db.SetMaxOpenConns(1)
	held, result = borrow(t, db), make(chan error)
	go func() { result <- call() }()
	synctest.Wait()
	if db.Stats().WaitCount != 1 {
		t.Fatal("the DB has not queued the call")
	}
	return held, result
}

// expectOwnTenant takes a Conn as the tenant, and checks for whom its session was reset.
func expectOwnTenant(ctx context.Context, db *sql.DB, tenant string) error {
	conn, err := db.Conn(asTenant(ctx, tenant))
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		if got := tenantOf(sqlpool.Unwrap(driverConn).(*fakeConn).resetWith); got != tenant {
			return fmt.Errorf("%s has the session of %q", tenant, got)
		}
		return nil
	})
}

func TestAConnThatTheDBQueuesIsResetWithItsOwnContext(t *testing.T) {
	for _, verdict := range []error{nil, driver.ErrBadConn} {
		bubble(t, func(t *testing.T, f *fake) {
			p, db := f.pool(sqlpool.Config{})
			held, result := queueInTheDB(t, db, func() error { return expectOwnTenant(t.Context(), db, "b") })
			_ = held.Raw(func(any) error { return verdict })
			_ = held.Close()
			ok(t, <-result)
			synctest.Wait()
			if pooled, own := p.Stats().ActiveConnections, db.Stats().InUse; pooled != 0 || own != 0 {
				t.Errorf("the pool has %d connections in use, and the DB %d", pooled, own)
			}
		})
	}
}

func TestACallerThatTheDBQueuesGetsThePoolsError(t *testing.T) {
	calls := map[string]func(context.Context, *sql.DB) error{
		"Ping":  func(ctx context.Context, db *sql.DB) error { return db.PingContext(ctx) },
		"Conn":  func(ctx context.Context, db *sql.DB) error { _, err := db.Conn(ctx); return err },
		"Exec":  func(ctx context.Context, db *sql.DB) error { _, err := db.ExecContext(ctx, "x", forConn{}); return err },
		"Begin": func(ctx context.Context, db *sql.DB) error { _, err := db.BeginTx(ctx, nil); return err },
	}
	for name, call := range calls {
		bubble(t, func(t *testing.T, f *fake) {
			p, db := f.pool(sqlpool.Config{})
			held, result := queueInTheDB(t, db, func() error { return call(t.Context(), db) })
			ok(t, errors.Join(p.SetCircuitBreaker(t.Context(), wm.CircuitOpen), held.Close()))
			if err := <-result; !errors.Is(err, pool.ErrCircuitOpen) || errors.Is(err, driver.ErrBadConn) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestAConnThatTheDBQueuesWaitsInThePoolOnce(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{AcquireTimeout: time.Second})
		held, result := queueInTheDB(t, db, func() error { return expectOwnTenant(t.Context(), db, "b") })
		f.on("connect", takes(time.Hour))
		p.Reset()
		start := time.Now()
		ok(t, held.Close())
		if err := <-result; !errors.Is(err, pool.ErrTimeout) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v, want the pool's timeout", err, time.Since(start))
		}
	})
}

func TestACallerThatTheDBQueuesGetsItsCancellationAsItIs(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		held, result := queueInTheDB(t, db, func() error { return db.PingContext(ctx) })
		f.on("connect", takes(time.Hour))
		p.Reset()
		ok(t, held.Close())
		synctest.Wait()
		cancel()
		if err := <-result; err != context.Canceled { //nolint:errorlint // Programs compare it so.
			t.Errorf("got %#v", err)
		}
	})
}

// A plain DB closes such a Conn, since a driver that cannot check its connection may have left the transaction open.
func TestAQueuedConnRunsNothingAfterItsTransactionIsCancelled(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		f.showConn = connKinds["exec"]
		_, db := f.pool(sqlpool.Config{})
		var conn *sql.Conn
		held, result := queueInTheDB(t, db, func() (err error) {
			conn, err = db.Conn(t.Context())
			return err
		})
		ok(t, held.Close())
		ok(t, <-result)
		defer conn.Close()
		ctx, cancel := context.WithCancel(t.Context())
		_, err := conn.BeginTx(ctx, nil)
		cancel()
		ok(t, err)
		synctest.Wait()
		if _, err := conn.ExecContext(t.Context(), "x"); !errors.Is(err, sql.ErrConnDone) {
			t.Errorf("got %v, want ErrConnDone", err)
		}
		f.expect("exec", 0)
	})
}

// A quietContext ends without waking the DB's own rollback, so that the program's comes first.
type quietContext struct {
	context.Context
	err error
}

func (c *quietContext) Err() error { return c.err }

func TestAProgramsOwnRollbackKeepsTheConnectionAfterItsContextHasEnded(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		f.showConn = connKinds["exec"]
		_, db := f.pool(sqlpool.Config{})
		ok(t, exec(db, "x"))
		ctx := &quietContext{Context: context.Background()}
		tx, err := db.BeginTx(ctx, nil)
		ok(t, err)
		ctx.err = context.Canceled
		ok(t, errors.Join(tx.Rollback(), exec(db, "x")))
		f.expect("connect", 1)
	})
}

// Some programs apply their settings before each use, and some pass a number of seconds as a duration.
func TestSettersBeforeEveryCallFailNobody(t *testing.T) {
	for _, lifetime := range []time.Duration{0, 30} {
		f := &fake{t: t}
		_, db := f.pool(sqlpool.Config{})
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for range 100 {
					db.SetMaxOpenConns(2)
					db.SetConnMaxLifetime(lifetime)
					runtime.Gosched()
					if err := expectOwnTenant(t.Context(), db, fmt.Sprint("tenant ", caller)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
	}
}

func TestASetterInALoopFailsNobodyAndLeavesNoBacklog(t *testing.T) {
	for _, minIdle := range []int{0, 3} {
		f := &fake{t: t}
		_, db := f.pool(sqlpool.Config{MinIdle: minIdle})
		var (
			setter, callers sync.WaitGroup
			finished        atomic.Bool
		)
		setter.Go(func() {
			for i := 0; !finished.Load(); i++ {
				db.SetMaxOpenConns(1 + i%3)
				runtime.Gosched()
			}
		})
		const crowd, calls = 100, 20
		for caller := range crowd {
			callers.Go(func() {
				for range calls {
					if err := expectOwnTenant(t.Context(), db, fmt.Sprint("tenant ", caller)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
		finished.Store(true)
		setter.Wait()
		poll.Until(t, "the DB has nothing in use", func() bool { return db.Stats().InUse == 0 })
	}
}
