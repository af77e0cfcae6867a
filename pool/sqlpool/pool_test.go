package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
	"github.com/tidemark-pool/tidemark/wm"
)

var _ pool.Managed = (*sqlpool.Pool)(nil)

// bubble runs test in virtual time, on a new fake driver.
func bubble(t *testing.T, test func(t *testing.T, f *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &fake{t: t}) })
}

func TestABadSettingIsNamed(t *testing.T) {
	for field, cfg := range map[string]sqlpool.Config{
		"MaxConns":           {MaxConns: -1},
		"MaxCapacity":        {MaxConns: 4, MaxCapacity: 2},
		"MinIdle":            {MaxConns: 4, MinIdle: 5},
		"AcquireTimeout":     {AcquireTimeout: -1},
		"MaxWaiters":         {MaxWaiters: -2},
		"MaxIdleTime":        {MaxIdleTime: -1},
		"MaxLifetime":        {MaxLifetime: -1},
		"Heartbeat":          {Heartbeat: -1},
		"LeakThreshold":      {LeakThreshold: -1},
		"StatementCacheSize": {StatementCacheSize: -2},
	} {
		if _, err := sqlpool.New(&fake{t: t}, cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	if _, err := sqlpool.New(nil, sqlpool.Config{}); err == nil {
		t.Error("a nil connector was accepted")
	}
}

func TestThePaymentsPresetStartsWarmWithTheControllerOn(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, _ := f.pool(sqlpool.Payments())
		time.Sleep(time.Second)
		if s := p.Stats(); s.IdleConnections != 10 || s.MaxConnections != 50 || s.MaxCapacity != 100 || s.HighMark == 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestByDefaultNothingIsDialledAheadOfDemand(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 16})
		time.Sleep(time.Minute)
		f.expect("connect", 0)
		f.on("exec", takes(time.Minute))
		ok(t, exec(db, "a report"))
		f.expect("connect", 1)
	})
}

func TestTheBreakerTripsByItselfOnlyWhenEnabled(t *testing.T) {
	for _, enabled := range []bool{false, true} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{Breaker: enabled})
			f.on("connect", always(errOrdinary))
			tripped := false
			for range 100 {
				tripped = tripped || errors.Is(exec(db, "x"), pool.ErrCircuitOpen)
				time.Sleep(100 * time.Millisecond)
			}
			if tripped != enabled {
				t.Errorf("enabled %t, tripped %t", enabled, tripped)
			}
		})
	}
}

func TestOnlyAConnectionThatTheDriverLostCountsAsBroken(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		broken := func(after string, want int64) {
			t.Helper()
			synctest.Wait()
			if got := p.Stats().ClosedBroken; got != want {
				t.Errorf("after %s: %d broken, want %d", after, got, want)
			}
		}
		f.on("exec", always(errOrdinary))
		_ = exec(db, "x")
		broken("an SQL error", 0)

		f.on("exec", takes(time.Hour))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = db.ExecContext(ctx, "x")
		broken("a deadline", 0)

		_ = borrow(t, db).Raw(func(any) error { return driver.ErrBadConn })
		broken("a caller's ErrBadConn", 0)

		conn := borrow(t, db)
		ok(t, conn.Raw(func(driverConn any) error {
			sqlpool.Unwrap(driverConn).(*fakeConn).invalid.Store(true)
			return nil
		}))
		ok(t, conn.Close())
		broken("the caller's own use of the driver", 0)

		f.on("exec", once(driver.ErrBadConn))
		ok(t, exec(db, "x"))
		broken("the driver's ErrBadConn", 1)
	})
}

func TestNoErrorOfThePoolIsErrBadConn(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{Breaker: true})
		f.on("connect", always(fmt.Errorf("%w: %w", errOrdinary, driver.ErrBadConn)))
		var err error
		for calls := 1; !errors.Is(err, pool.ErrCircuitOpen); calls++ {
			err = exec(db, "x")
			var refusal *pool.Error
			if errors.Is(err, driver.ErrBadConn) || !errors.Is(err, errOrdinary) || !errors.As(err, &refusal) || err.Error() != refusal.Error() || len(f.log("connect")) > calls {
				t.Fatalf("call %d, after %d dials: %v", calls, len(f.log("connect")), err)
			}
		}
	})
}

func TestRawReachesTheDriverOnlyWhileTheLoanLasts(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{MaxConns: 1})
		var (
			kept     driver.Conn
			keptStmt driver.Stmt
		)
		conn := borrow(t, db)
		ok(t, conn.Raw(func(driverConn any) (err error) {
			if own := sqlpool.Unwrap(driverConn); own != f.conns[0] || sqlpool.Unwrap(own) != own {
				t.Errorf("Unwrap returned %T", own)
			}
			kept, _ = driverConn.(driver.Conn)
			keptStmt, err = kept.Prepare("x")
			return err
		}))
		ok(t, conn.Close())

		before := len(f.log(""))
		_, prepareErr := kept.Prepare("x")
		_, beginErr := kept.(driver.ConnBeginTx).BeginTx(t.Context(), driver.TxOptions{})
		_, execErr := kept.(driver.ExecerContext).ExecContext(t.Context(), "x", nil)
		_, queryErr := kept.(driver.QueryerContext).QueryContext(t.Context(), "x", nil)
		_, runErr := keptStmt.(driver.StmtExecContext).ExecContext(t.Context(), nil)
		_, fetchErr := keptStmt.(driver.StmtQueryContext).QueryContext(t.Context(), nil)
		for i, err := range []error{prepareErr, beginErr, execErr, queryErr, runErr, fetchErr, kept.(driver.Pinger).Ping(t.Context())} {
			if err == nil {
				t.Errorf("call %d worked on an ended loan", i)
			}
		}
		ok(t, errors.Join(keptStmt.Close(), kept.Close()))
		synctest.Wait()
		if calls := f.log("")[before:]; len(calls) > 0 || sqlpool.Unwrap(kept) != nil || p.Stats().IdleConnections != 1 {
			t.Errorf("the ended loan reached its connection: %q", calls)
		}
	})
}

func TestRawPassesAWholeDriverConnection(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		conn := borrow(t, db)
		defer conn.Close()
		ok(t, conn.Raw(func(driverConn any) error {
			lease := driverConn.(driver.Conn)
			tx, beginErr := lease.Begin() //nolint:staticcheck // Under test.
			stmt, prepareErr := lease.Prepare("? ?")
			_, execErr := stmt.Exec([]driver.Value{"a", "b"})   //nolint:staticcheck // Under test.
			_, queryErr := stmt.Query([]driver.Value{"a", "b"}) //nolint:staticcheck // Under test.
			return errors.Join(beginErr, prepareErr, execErr, queryErr, stmt.Close(), stmt.Close(), tx.Commit())
		}))
		for _, kind := range []string{"begin", "run", "fetch", "deallocate", "commit"} {
			f.expect(kind, 1)
		}
		if call := f.log("run")[0]; !strings.Contains(call, `Ordinal:2, Value:"b"`) {
			t.Error(call)
		}
	})
}

func TestAConnectionIsPingedOnlyAfterASecondUnheard(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		for _, pause := range []time.Duration{0, 900 * time.Millisecond, 900 * time.Millisecond, 2 * time.Second} {
			time.Sleep(pause)
			ok(t, exec(db, "x"))
		}
		f.expect("ping", 1)
		f.expect("reset", 4)
	})
}

func TestWithAHeartbeatNoCallerWaitsForAPing(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{Heartbeat: 10 * time.Second})
		ok(t, exec(db, "x"))
		time.Sleep(time.Minute + time.Millisecond)
		beats := len(f.log("ping"))
		ok(t, exec(db, "x"))
		if f.expect("ping", beats); beats < 5 {
			t.Errorf("%d heartbeats in a minute", beats)
		}
	})
}

func TestEachBorrowerResetsTheSessionWithItsOwnContext(t *testing.T) {
	type tenant struct{}
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 1})
		ok(t, exec(db, "x"))
		var last any
		f.on("reset", func(ctx context.Context) error {
			last = ctx.Value(tenant{})
			return nil
		})
		f.on("ping", takes(50*time.Millisecond))
		time.Sleep(2 * time.Second)

		// The first borrower leaves while its connection is being checked.
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), tenant{}, "a"), 10*time.Millisecond)
		defer cancel()
		if _, err := db.ExecContext(ctx, "x"); !errors.Is(err, pool.ErrTimeout) {
			t.Fatal(err)
		}
		_, err := db.ExecContext(context.WithValue(t.Context(), tenant{}, "b"), "x")
		if f.expect("connect", 1); err != nil || last != "b" {
			t.Errorf("the session was last reset for %v; error %v", last, err)
		}
	})
}

func TestADriverThatHangsHoldsUpNoCaller(t *testing.T) {
	for _, kind := range []string{"ping", "reset", "deallocate"} {
		t.Run(kind, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fake) {
				_, db := f.pool(sqlpool.Config{MaxConns: 1, StatementCacheSize: sqlpool.NoStatementCache})
				prepare(t, db, "x")
				time.Sleep(2 * time.Second)
				release := make(chan struct{})
				f.on(kind, func(context.Context) error {
					f.on(kind, nil)
					<-release
					return nil
				})
				ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
				defer cancel()
				_, err := db.ExecContext(ctx, "x")
				close(release)
				ok(t, err)
				synctest.Wait()
				f.expect("close", 1)
			})
		})
	}
}

func TestAPanicInTheDriverLosesNoConnection(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		var panics atomic.Int32
		_, db := f.pool(sqlpool.Config{MaxConns: 1, OnEvent: func(e wm.Event) {
			if e.Kind == wm.EventPanic && strings.Contains(e.Err.Error(), "in the driver") {
				panics.Add(1)
			}
		}})
		ok(t, exec(db, "x"))
		f.on("ping", func(context.Context) error { panic("in the driver") })
		time.Sleep(2 * time.Second)
		ok(t, exec(db, "x"))
		if synctest.Wait(); panics.Load() != 1 {
			t.Errorf("%d panics were reported, want 1", panics.Load())
		}
	})
}

func TestOverloadIsShedBeforeItCostsConnections(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		const capacity, seconds = 16 * 50, 5
		p, db := f.pool(sqlpool.Config{MaxConns: 16})
		f.on("connect", takes(10*time.Millisecond))
		f.on("exec", takes(20*time.Millisecond))
		var (
			served  atomic.Int64
			callers sync.WaitGroup
		)
		for range 2 * capacity * seconds {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				defer cancel()
				if _, err := db.ExecContext(ctx, "x"); err == nil {
					served.Add(1)
				}
			})
			time.Sleep(time.Second / (2 * capacity))
		}
		callers.Wait()
		if lost := p.Stats().Dials - 16; served.Load() < capacity*seconds*9/10 || lost > 50 {
			t.Errorf("served %d of a possible %d, and lost %d connections", served.Load(), capacity*seconds, lost)
		}
	})
}

func TestALeakIsTracedThroughDatabaseSQLToItsCaller(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		reports := make(chan string, 1)
		_, db := f.pool(sqlpool.Config{LeakThreshold: time.Second, OnEvent: func(e wm.Event) { reports <- e.Reason }})
		rows, err := prepare(t, db, "x").QueryContext(t.Context())
		ok(t, err)
		defer rows.Close()
		if report := <-reports; !strings.Contains(report, "pool_test.go") {
			t.Error(report)
		}
	})
}

func TestCloseWakesWaitersAndWaitsForBorrowers(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{MaxConns: 1})
		held := borrow(t, db)
		waiter := make(chan error)
		go func() { waiter <- exec(db, "x") }()
		synctest.Wait()
		closed := make(chan error, 1)
		go func() { closed <- p.Close() }()
		if err := <-waiter; !errors.Is(err, pool.ErrClosed) {
			t.Errorf("the waiter got %v", err)
		}
		time.Sleep(time.Hour)
		if ok(t, held.PingContext(t.Context())); len(closed) > 0 {
			t.Error("Close returned with a connection out")
		}
		ok(t, held.Close())
		ok(t, errors.Join(<-closed, p.Close(), db.Close()))
		if f.expect("close", 1); f.closes != 1 {
			t.Errorf("the connector was closed %d times", f.closes)
		}
	})
}

func TestShutdownReturnsAtItsDeadlineAndSaysWhatIsOut(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		defer borrow(t, db).Close()
		ok(t, exec(db, "x"))
		f.on("close", takes(1500*time.Millisecond))
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var left *pool.ShutdownError
		if err := p.Shutdown(ctx); !errors.As(err, &left) || left.Out != 1 || time.Since(start) != time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestClosingTheDBClosesThePoolWithoutWaitingForBorrowers(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		held := borrow(t, db)
		ok(t, exec(db, "x"))
		f.on("close", takes(100*time.Millisecond))
		ok(t, db.Close())
		if _, err := p.CurrentWatermark(t.Context()); !errors.Is(err, pool.ErrClosed) || f.conns[0].closed.Load() || !f.conns[1].closed.Load() {
			t.Errorf("got %v; calls: %q", err, f.log(""))
		}
		ok(t, errors.Join(held.Close(), p.Close()))
		f.expect("close", 2)
	})
}

func TestTheDBReportsTheRealDriver(t *testing.T) {
	f := &fake{t: t}
	if _, db := f.pool(sqlpool.Config{}); db.Driver() != f {
		t.Errorf("got %T", db.Driver())
	}
}

// One is the handle, and four are database/sql's records of a new connection.
func TestALoanCostsFiveAllocations(t *testing.T) {
	connector := &fake{t: t, showConn: connKinds["nothing"]}
	plain := sql.OpenDB(connector)
	defer plain.Close()
	_, pooled := connector.pool(sqlpool.Config{})

	allocations := func(db *sql.DB) float64 {
		return testing.AllocsPerRun(200, func() { ok(t, db.PingContext(t.Context())) })
	}
	if got, want := allocations(pooled), allocations(plain)+5; got > want {
		t.Errorf("%v allocations a call, want %v", got, want)
	}
}

func TestOpenFindsARegisteredDriver(t *testing.T) {
	f := &fake{t: t}
	name := fmt.Sprintf("fake %p", f)
	sql.Register(name, f)
	p, err := sqlpool.Open(name, "", sqlpool.Config{})
	ok(t, err)
	ok(t, errors.Join(exec(p.DB(), "x"), p.Close()))
	f.expect("exec", 1)
	if _, err := sqlpool.Open("no such driver", "", sqlpool.Config{}); err == nil || !strings.Contains(err.Error(), "no such driver") {
		t.Errorf("got %v", err)
	}
}

func TestOpenKeepsAMisreadPasswordOutOfDialErrors(t *testing.T) {
	f := &fake{t: t}
	name := fmt.Sprintf("fake %p", f)
	sql.Register(name, f)
	f.on("connect", always(fmt.Errorf("lookup SecretPart: %w", errOrdinary)))
	p, err := sqlpool.Open(name, "postgres://app:x1@SecretPart?k=z9@db/shop", sqlpool.Config{})
	ok(t, err)
	defer p.Close()
	if err := p.DB().Ping(); !errors.Is(err, errOrdinary) || strings.Contains(err.Error(), "Secret") || !strings.Contains(err.Error(), "percent-encode") {
		t.Errorf("got %v", err)
	}
}

func TestResetReplacesIdleConnectionsNowAndBusyOnesOnTheirReturn(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		held := borrow(t, db)
		ok(t, exec(db, "x"))
		p.Reset()
		synctest.Wait()
		f.expect("close", 1)
		ok(t, errors.Join(held.Close(), exec(db, "x")))
		synctest.Wait()
		f.expect("close", 2)
		f.expect("connect", 3)
	})
}

func TestTheLastTryGetsANewConnection(t *testing.T) {
	for _, failsAfter := range []time.Duration{0, time.Minute} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{MaxConns: 8})
			fill(t, db, 8)
			f.on("exec", func(context.Context) error {
				if last := f.log("exec"); !strings.HasSuffix(last[len(last)-1], "on 8") {
					time.Sleep(failsAfter)
					return driver.ErrBadConn
				}
				return nil
			})
			ok(t, exec(db, "x"))
			f.expect("exec", 3)
			f.expect("connect", 9)
		})
	}
}

func TestAnErrBadConnThatARetryCuresClosesNoOtherConnection(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 8})
		fill(t, db, 8)
		for range 3 {
			f.on("exec", once(driver.ErrBadConn))
			ctx, cancel := context.WithCancel(t.Context())
			_, err := db.ExecContext(ctx, "x")
			cancel()
			ok(t, err)
			synctest.Wait()
		}
		f.expect("close", 3)
	})
}

func TestThePoolAndTheDriverGetTheCallersOwnContext(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 1})
		held := borrow(t, db)
		time.AfterFunc(time.Millisecond, func() { _ = held.Close() })
		ok(t, db.PingContext(t.Context()))
		if got := f.conns[0].resetWith; got != t.Context() {
			t.Errorf("after a wait, the session was reset with %v", got)
		}
	})
}

func TestADriverThatRefusesEveryResetStillServes(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		f.on("reset", always(driver.ErrBadConn))
		ok(t, errors.Join(exec(db, "x"), exec(db, "x")))
		f.expect("exec", 2)
	})
}
