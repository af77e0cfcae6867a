package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// crowd has callers run a statement of a millisecond after another, for d.
func crowd(t *testing.T, f *fake, db *sql.DB, callers int, d time.Duration) {
	f.on("exec", takes(time.Millisecond))
	var group sync.WaitGroup
	end := time.Now().Add(d)
	for i := range callers {
		group.Go(func() {
			for time.Now().Before(end) {
				ok(t, exec(db, "x"))
				time.Sleep(time.Duration(i) * time.Millisecond)
			}
		})
	}
	group.Wait()
}

func (f *fake) open() int {
	synctest.Wait()
	return len(f.log("connect")) - len(f.log("close"))
}

func TestWithoutMaxConnsTheLimitIsThatOfSetMaxOpenConns(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		db.SetMaxOpenConns(2)
		crowd(t, f, db, 50, 100*time.Millisecond)
		if s := p.Stats(); s.Dials != 2 || s.MaxConnections != 2 {
			t.Errorf("%d dials and a limit of %d, want 2", s.Dials, s.MaxConnections)
		}
		db.SetMaxOpenConns(0)
		fill(t, db, 100)
		db.SetMaxOpenConns(3)
		if n := f.open(); n != 3 {
			t.Errorf("%d connections after the limit fell to 3", n)
		}
	})
}

func TestTheControllerResumesWhenSetMaxOpenConnsIsLifted(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{MaxConns: 4, MaxCapacity: 8, Watermarks: true})
		limitUnder := func(maxOpen int) int {
			db.SetMaxOpenConns(maxOpen)
			crowd(t, f, db, 50, time.Second) // they keep four or five connections busy
			return p.Stats().MaxConnections
		}
		if set, lifted := limitUnder(2), limitUnder(0); set != 2 || lifted <= 4 {
			t.Errorf("the limit is %d under SetMaxOpenConns(2) and %d afterwards, want 2 and more than MaxConns", set, lifted)
		}
	})
}

func TestByDefaultTwoIdleConnectionsStayForEver(t *testing.T) {
	for cfg, want := range map[*sqlpool.Config]int{{}: 2, {MaxConns: 8}: 8, {MaxIdleTime: 2 * time.Minute}: 0} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(*cfg)
			fill(t, db, 8)
			if time.Sleep(59 * time.Second); f.open() != 8 {
				t.Errorf("%d of 8 connections are left within the minute", f.open())
			}
			if time.Sleep(24 * time.Hour); f.open() != want || len(f.log("connect")) != 8 {
				t.Errorf("MaxConns %d: %d connections are left, want %d", cfg.MaxConns, f.open(), want)
			}
		})
	}
}

func TestSetConnMaxLifetimeTakesEffectWithinTwiceItsTime(t *testing.T) {
	const lifetime = 2 * time.Second
	for _, callers := range []int{1, 12} {
		for _, maxIdle := range []int{2, 100} {
			for _, cfg := range []sqlpool.Config{{}, {MaxConns: 3}} {
				t.Run(fmt.Sprint(callers, maxIdle, cfg.MaxConns), func(t *testing.T) {
					bubble(t, func(t *testing.T, f *fake) {
						_, db := f.pool(cfg)
						db.SetMaxIdleConns(maxIdle)
						db.SetConnMaxLifetime(lifetime)
						crowd(t, f, db, callers, 3*lifetime+lifetime/7)
						if time.Sleep(2 * lifetime); f.open() != 0 {
							t.Fatalf("%d connections are still open", f.open())
						}
						for _, c := range f.conns {
							if c.age < lifetime-10*time.Millisecond || c.age > 2*lifetime {
								t.Errorf("connection %d lived for %v", c.id, c.age)
							}
						}
					})
				})
			}
		}
	}
}

func TestALifetimeThatIsTakenBackEnds(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{})
		db.SetConnMaxLifetime(time.Second)
		ok(t, exec(db, "x"))
		time.Sleep(2500 * time.Millisecond)
		db.SetConnMaxLifetime(0)
		ok(t, exec(db, "x"))
		if time.Sleep(time.Hour); f.open() != 1 {
			t.Errorf("calls: %q", f.log(""))
		}
	})
}

func TestSetConnMaxIdleTimeClosesTheSurplusAndThenTheRest(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 8})
		db.SetConnMaxIdleTime(2 * time.Second)
		fill(t, db, 8)
		crowd(t, f, db, 1, 4*time.Second)
		if f.expect("connect", 8); f.open() != 1 {
			t.Errorf("one caller keeps %d connections", f.open())
		}
		if time.Sleep(4 * time.Second); f.open() != 0 {
			t.Errorf("%d connections are left", f.open())
		}
	})
}

func TestADBThatKeepsNothingIdleGivesEachCallANewSession(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 3})
		fill(t, db, 3)
		ok(t, exec(db, "x"))
		db.SetMaxIdleConns(0)
		for range 3 {
			ok(t, exec(db, "x"))
		}
		crowd(t, f, db, 8, 50*time.Millisecond)
		calls := f.log("exec")
		if sessions := slices.Compact(slices.Sorted(slices.Values(calls))); len(sessions) != len(calls) || f.open() != 0 {
			t.Errorf("%d calls had %d sessions, and %d are left", len(calls), len(sessions), f.open())
		}

		db.SetMaxIdleConns(1)
		ok(t, exec(db, "x"))
		before := len(f.log("connect"))
		if crowd(t, f, db, 8, time.Second); len(f.log("connect")) > before+3 {
			t.Errorf("%d dials once the DB keeps handles again", len(f.log("connect"))-before)
		}
	})
}

func TestACallerThatTheDBQueuesBorrowsWithItsOwnContext(t *testing.T) {
	type tenant struct{}
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		db.SetMaxOpenConns(1)
		var tenants []any
		f.on("reset", func(ctx context.Context) error {
			tenants = append(tenants, ctx.Value(tenant{}))
			return nil
		})
		held, done := borrow(t, db), make(chan error)
		go func() {
			_, err := db.ExecContext(context.WithValue(t.Context(), tenant{}, "b"), "x", forConn{})
			done <- err
		}()
		synctest.Wait()
		// The DB's own goroutine then connects for the waiter.
		_ = held.Raw(func(any) error { return driver.ErrBadConn })
		ok(t, <-done)
		if fmt.Sprint(tenants) != "[<nil> b]" || p.Stats().ActiveConnections != 0 {
			t.Errorf("the loans were reset for %v; %+v", tenants, p.Stats())
		}
	})
}
