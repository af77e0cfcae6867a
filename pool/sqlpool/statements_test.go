package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestTheStatementUnusedForLongestMakesWay(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{StatementCacheSize: 2})
		hot := prepare(t, db, "hot")
		for i := range 10 {
			prepare(t, db, fmt.Sprint("cold ", i))
			ok(t, run(hot))
		}
		f.expect("prepare", 11)
		f.expect("deallocate", 9)
	})
}

func TestWithoutACacheEachUsePrepares(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{StatementCacheSize: sqlpool.NoStatementCache})
		stmt := prepare(t, db, "x")
		ok(t, errors.Join(run(stmt), run(stmt), exec(db, "y")))
		f.expect("prepare", 3)
		f.expect("deallocate", 3)
	})
}

func TestANewPreparePreparesAnewAndCloseEndsTheStatement(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		first, second := prepare(t, db, "x"), prepare(t, db, "x")
		ok(t, errors.Join(run(first), run(second), run(first)))
		f.expect("prepare", 2)
		ok(t, errors.Join(first.Close(), run(second)))
		f.expect("prepare", 2)
		f.expect("deallocate", 1)
		ok(t, errors.Join(second.Close(), exec(db, "y")))
		f.expect("deallocate", 2)
	})
}

func TestEachConnectionPreparesAStatementOnceHoweverManyCallersWait(t *testing.T) {
	for _, maxIdle := range []int{2, 100} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{MaxConns: 3})
			db.SetMaxIdleConns(maxIdle)
			f.on("run", takes(time.Millisecond))
			stmts := make([]*sql.Stmt, 150)
			for i := range stmts {
				stmts[i] = prepare(t, db, fmt.Sprint("statement ", i))
			}
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() {
					for _, stmt := range stmts {
						ok(t, run(stmt))
					}
				})
			}
			callers.Wait()
			if n := len(f.log("prepare")); n > 3*len(stmts) {
				t.Errorf("after SetMaxIdleConns(%d), 3 connections prepared %d statements %d times", maxIdle, len(stmts), n)
			}
		})
	}
}

func TestEveryConnectionClosesAnOutdatedStatementBeforeItsNextUse(t *testing.T) {
	for name, outdate := range map[string]func(*testing.T, *sql.DB, *sql.Stmt){
		"Close": func(t *testing.T, _ *sql.DB, stmt *sql.Stmt) { ok(t, stmt.Close()) },
		"Close after a new Prepare": func(t *testing.T, db *sql.DB, stmt *sql.Stmt) {
			prepare(t, db, "x")
			ok(t, stmt.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fake) {
				_, db := f.pool(sqlpool.Config{MaxConns: 3})
				stmt := prepare(t, db, "x")
				var held []*sql.Rows
				for range 3 {
					rows, err := stmt.QueryContext(t.Context())
					ok(t, err)
					held = append(held, rows)
				}
				for _, rows := range held {
					ok(t, rows.Close())
				}
				f.expect("deallocate", 0)
				outdate(t, db, stmt)
				fill(t, db, 3)
				f.expect("deallocate", 3)
			})
		})
	}
}

func TestNoConnectionRunsAStmtOnAnOlderCopy(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		for range 2 {
			stmt := prepare(t, db, "x")
			first, err := stmt.QueryContext(t.Context())
			ok(t, err)
			ok(t, errors.Join(run(stmt), first.Close()))
		}
		f.expect("prepare", 4)
	})
}

func TestAUseTakesACopyThatWasPreparedWhileItWaited(t *testing.T) {
	const callers, calls = 24, 50
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 6})
		f.on("prepare", takes(time.Millisecond))
		f.on("run", takes(time.Millisecond))
		var group sync.WaitGroup
		for range callers {
			group.Go(func() {
				for range calls {
					stmt := prepare(t, db, "x")
					ok(t, errors.Join(run(stmt), stmt.Close()))
				}
			})
		}
		group.Wait()
		perCall := float64(len(f.log("prepare"))) / (callers * calls)
		if perCall > 1.2 {
			t.Errorf("%.2f prepares a call", perCall)
		}
	})
}

func TestATransactionUsesNoCopyThatIsOlderThanItsStmt(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		prepare(t, db, "x")
		tx, err := db.BeginTx(t.Context(), nil)
		ok(t, err)
		ok(t, errors.Join(run(tx.Stmt(prepare(t, db, "x"))), tx.Commit()))
		f.expect("prepare", 3)
	})
}

func TestTwoStmtsOfOneTransactionShareNoStatement(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		var made []*fakeStmt
		f.showStmt = func(s *fakeStmt) driver.Stmt {
			made = append(made, s)
			return s
		}
		_, db := f.pool(sqlpool.Config{})
		first, second := prepare(t, db, "x"), prepare(t, db, "x")
		tx, err := db.BeginTx(t.Context(), nil)
		ok(t, err)
		tx.Stmt(first)
		tx.Stmt(second)
		if open := slices.DeleteFunc(made, func(s *fakeStmt) bool { return s.closed }); len(open) != 2 {
			t.Errorf("the two have %d statements", len(open))
		}
		ok(t, tx.Commit())
	})
}

// Beyond ten thousand, the pool does not follow a Stmt.
func TestAStmtOfAProgramThatLeaksThemGetsNoOlderCopy(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		prepare(t, db, "x")
		held := borrow(t, db)
		for range 10_000 {
			// Each is one more entry among the DB's open Stmts and handles, and costs no search.
			defer borrow(t, db).Close()
		}
		late := prepare(t, db, "x")
		ok(t, errors.Join(held.Close(), run(late)))
		f.expect("prepare", 3)
	})
}

func TestABurstOfCallersLeavesNothingInItsStatements(t *testing.T) {
	const statements, callers = 50, 200
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 2})
		f.on("run", takes(time.Millisecond))
		stmts := make([]*sql.Stmt, statements)
		for i := range stmts {
			stmts[i] = prepare(t, db, fmt.Sprint("statement ", i))
		}
		before := f.heapObjects()
		var group sync.WaitGroup
		for range callers {
			group.Go(func() {
				for _, stmt := range stmts {
					ok(t, run(stmt))
				}
			})
		}
		group.Wait()
		if after := f.heapObjects(); after > before+statements*callers/2 {
			t.Errorf("the heap went from %d objects to %d", before, after)
		}
		runtime.KeepAlive(stmts)
	})
}

// heapObjects counts those in use, once f has forgotten its calls.
func (f *fake) heapObjects() uint64 {
	f.calls = nil
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return m.HeapObjects
}

func TestTheStatementsOfAConnAreItsOwn(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		prepare(t, db, "x")
		conn := borrow(t, db)
		defer conn.Close()
		for range 2 {
			stmt, err := conn.PrepareContext(t.Context(), "x")
			ok(t, err)
			defer stmt.Close()
		}
		f.expect("prepare", 3)
	})
}

func TestAStatementThatOutlivesItsConnIsClosedByThePool(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		shared := prepare(t, db, "shared")
		conn := borrow(t, db)
		own, ownErr := conn.PrepareContext(t.Context(), "own")
		twin, twinErr := conn.PrepareContext(t.Context(), "shared")
		ok(t, errors.Join(ownErr, twinErr, conn.Close(), own.Close(), twin.Close(), run(shared)))
		if open := len(f.log("prepare")) - len(f.log("deallocate")); open != 1 {
			t.Errorf("%d statements are open, want the DB's: %q", open, f.log(""))
		}
	})
}

func TestAConnectionThatGoesBadWhileTidyingIsNotLent(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{StatementCacheSize: sqlpool.NoStatementCache})
		prepare(t, db, "x")
		f.on("deallocate", always(driver.ErrBadConn))
		ok(t, exec(db, "y"))
		f.expect("connect", 2)
	})
}

func TestStatementsAreClosedBeforeTheirConnection(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		prepare(t, db, "x")
		prepare(t, db, "y")
		ok(t, p.Close())
		f.expect("deallocate", 2)
		if calls := f.log(""); !strings.HasPrefix(calls[len(calls)-1], "close") {
			t.Errorf("%q", calls)
		}
	})
}

func TestALongLivedStatementDoesNotCollectContexts(t *testing.T) {
	type key struct{}
	f := &fake{t: t, showConn: connKinds["nothing"]}
	_, db := f.pool(sqlpool.Config{})
	stmt := prepare(t, db, "x")
	var values []weak.Pointer[[64]byte]
	for range 1000 {
		value := new([64]byte)
		values = append(values, weak.Make(value))
		_, err := stmt.ExecContext(context.WithValue(t.Context(), key{}, value))
		ok(t, err)
	}
	runtime.GC()
	if alive := slices.DeleteFunc(values, func(p weak.Pointer[[64]byte]) bool { return p.Value() == nil }); len(alive) > 0 {
		t.Errorf("%d callers' contexts are still held", len(alive))
	}

	heap := func(uses int) uint64 {
		for range uses {
			ok(t, run(stmt))
		}
		return f.heapObjects()
	}
	if before, after := heap(100), heap(10_000); after > before+5000 {
		t.Errorf("10,000 uses took the heap from %d objects to %d", before, after)
	}
	ok(t, stmt.Close())
}

func TestStatementsCanBeUsedAndClosedFromManyGoroutines(t *testing.T) {
	f := &fake{t: t}
	p, db := f.pool(sqlpool.Config{MaxConns: 3, StatementCacheSize: 4})
	shared := prepare(t, db, "shared")
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 100 {
				own := prepare(t, db, fmt.Sprint("own ", (caller+i)%7))
				rows, err := own.QueryContext(t.Context())
				ok(t, err)
				ok(t, errors.Join(own.Close(), rows.Close(), run(shared)))
			}
		})
	}
	callers.Wait()
	ok(t, p.Close())
	f.expect("deallocate", len(f.log("prepare")))
}
