package sqlpool_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A goroutine that waits for a mutex stops virtual time, so this test takes real time.
func TestABorrowerCanCloseAStatementOrReadAResultWhileOthersWait(t *testing.T) {
	for _, maxOpen := range []int{0, 7} {
		f := &fake{t: t}
		p, db := f.pool(sqlpool.Config{MaxConns: 2})
		db.SetMaxOpenConns(maxOpen)
		// This borrower's calls are no sign that the pool is moving.
		poller := borrow(t, db)
		go func() {
			for poller.PingContext(context.Background()) == nil {
				time.Sleep(time.Millisecond)
			}
		}()
		stmt := prepare(t, db, "x")
		var (
			callers sync.WaitGroup
			mu      sync.Mutex
			results []sql.Result
		)
		queue := func(n int, use func() (sql.Result, error)) (held *sql.Conn) {
			held = borrow(t, db)
			for range n {
				callers.Go(func() {
					result, err := use()
					ok(t, err)
					mu.Lock()
					defer mu.Unlock()
					results = append(results, result)
				})
			}
			for p.Stats().WaitingRequests < min(n, 5) {
				time.Sleep(time.Millisecond)
			}
			return held
		}
		// This leaves the statement and a result on each of the handles that the next callers wait in.
		ok(t, queue(5, func() (sql.Result, error) { return stmt.Exec() }).Close())
		callers.Wait()
		earlier := results

		held := queue(20, func() (sql.Result, error) { return db.Exec("y") })
		for _, result := range earlier {
			_, err := result.RowsAffected()
			ok(t, err)
		}
		ok(t, errors.Join(stmt.Close(), held.Close()))
		callers.Wait()
		f.expect("exec", 20)
		ok(t, poller.Close())
	}
}

func TestLongHoldsBehindBothLimitsFailNobody(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 2})
		db.SetMaxOpenConns(5)
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				for range 20 {
					conn := borrow(t, db)
					_, err := conn.ExecContext(t.Context(), "x")
					time.Sleep(time.Duration(i) * 100 * time.Millisecond)
					ok(t, errors.Join(err, conn.Close()))
				}
			})
		}
		callers.Wait()
	})
}

func TestACallerOnAnOldHandleGetsThePoolsErrorOnce(t *testing.T) {
	calls := map[string]func(context.Context, *sql.DB) error{
		"Ping":  func(ctx context.Context, db *sql.DB) error { return db.PingContext(ctx) },
		"Conn":  func(ctx context.Context, db *sql.DB) error { _, err := db.Conn(ctx); return err },
		"Exec":  func(ctx context.Context, db *sql.DB) error { _, err := db.ExecContext(ctx, "x", forConn{}); return err },
		"Begin": func(ctx context.Context, db *sql.DB) error { _, err := db.BeginTx(ctx, nil); return err },
	}
	for name, call := range calls {
		bubble(t, func(t *testing.T, f *fake) {
			p, db := f.pool(sqlpool.Config{MaxConns: 4, AcquireTimeout: time.Second})
			fill(t, db, 4)
			p.Reset()
			f.on("connect", always(errOrdinary))
			start := time.Now()
			if err := call(t.Context(), db); !errors.Is(err, pool.ErrTimeout) || time.Since(start) != time.Second {
				t.Errorf("%s: after %v: %v", name, time.Since(start), err)
			}
			f.on("connect", nil)
			ok(t, exec(db, "x"))
			synctest.Wait()
		})
	}
}

// The pool has room, but not for this waiter. This test takes real time, like the first.
func TestABorrowerCanReadAResultWhileALowPriorityWaits(t *testing.T) {
	f := &fake{t: t}
	p, db := f.pool(sqlpool.Config{MaxConns: 2})
	held := borrow(t, db)
	result, err := db.ExecContext(t.Context(), "x")
	ok(t, err)
	ctx, cancel := context.WithTimeout(pool.WithPriority(t.Context(), pool.Low), time.Minute)
	defer cancel()
	done := make(chan error)
	go func() { done <- db.PingContext(ctx) }()
	for p.Stats().WaitingRequests == 0 {
		time.Sleep(time.Millisecond)
	}
	_, err = result.RowsAffected()
	ok(t, errors.Join(err, held.Close(), <-done))
}
