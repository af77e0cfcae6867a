package sqlpool_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// crowd has callers run a statement of a millisecond after another, for d. It returns the most that ran at once.
func crowd(t *testing.T, f *fake, db *sql.DB, callers int, d time.Duration) (peak int) {
	var (
		mu      sync.Mutex
		running int
	)
	count := func(n int) {
		mu.Lock()
		defer mu.Unlock()
		running += n
		peak = max(peak, running)
	}
	f.on("exec", func(ctx context.Context) error {
		count(1)
		defer count(-1)
		return takes(time.Millisecond)(ctx)
	})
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
	return peak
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
		ok(t, exec(db, "x"))
		if n := f.open(); n != 3 {
			t.Errorf("%d connections after the limit fell to 3", n)
		}
	})
}

func TestSetMaxOpenConnsHoldsTheControllerToo(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 2, MaxCapacity: 16, Watermarks: true})
		db.SetMaxOpenConns(3)
		if peak := crowd(t, f, db, 50, 3*time.Second); peak != 3 {
			t.Errorf("%d connections were in use, want 3", peak)
		}
	})
}

func TestSetMaxOpenConnsHoldsBelowMinIdle(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		_, db := f.pool(sqlpool.Config{MaxConns: 8, MinIdle: 4})
		db.SetMaxOpenConns(1)
		if peak := crowd(t, f, db, 20, time.Second); peak != 1 {
			t.Errorf("%d connections were in use, want 1", peak)
		}
	})
}

func TestSetMaxOpenConnsHoldsThePresetsControllerToo(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Payments())
		want := p.Stats().MaxConnections + 1
		db.SetMaxOpenConns(want)
		ok(t, exec(db, "x"))
		if limit := p.Stats().MaxConnections; limit != want {
			t.Errorf("the limit is %d, want %d", limit, want)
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
			if time.Sleep(time.Hour); f.open() != want || len(f.log("connect")) != 8 {
				t.Errorf("MaxConns %d: %d connections are left, want %d", cfg.MaxConns, f.open(), want)
			}
		})
	}
}

func TestSetMaxIdleConnsSaysHowManyStayWithoutMaxConns(t *testing.T) {
	for _, maxIdle := range []int{1, 5} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{})
			db.SetMaxIdleConns(maxIdle)
			fill(t, db, 8)
			time.Sleep(time.Hour)
			if f.open() != maxIdle {
				t.Errorf("%d connections are left, want %d", f.open(), maxIdle)
			}
		})
	}
}

// holds has ways to keep a connection for one statement.
var holds = map[string]func(t *testing.T, db *sql.DB){
	"Exec": func(t *testing.T, db *sql.DB) { ok(t, exec(db, "x")) },
	"Conn": func(t *testing.T, db *sql.DB) {
		conn := borrow(t, db)
		_, err := conn.ExecContext(t.Context(), "x")
		ok(t, errors.Join(err, conn.Close()))
	},
	"Tx": func(t *testing.T, db *sql.DB) {
		tx, err := db.BeginTx(t.Context(), nil)
		ok(t, err)
		_, err = tx.ExecContext(t.Context(), "x")
		ok(t, errors.Join(err, tx.Commit()))
	},
}

func TestAConnectionServesForItsLifetimeAndNoLonger(t *testing.T) {
	const lifetime, hold = time.Second, 70 * time.Millisecond
	for name, use := range holds {
		for _, callers := range []int{1, 8} {
			for _, maxConns := range []int{0, 2} {
				t.Run(fmt.Sprintf("%s/%d callers/MaxConns %d", name, callers, maxConns), func(t *testing.T) {
					bubble(t, func(t *testing.T, f *fake) {
						_, db := f.pool(sqlpool.Config{MaxConns: maxConns})
						db.SetMaxOpenConns(2 - maxConns)
						db.SetConnMaxLifetime(lifetime)
						f.on("exec", takes(hold))
						var group sync.WaitGroup
						for range callers {
							group.Go(func() {
								for range 50 {
									use(t, db)
								}
							})
						}
						group.Wait()
						busyUntil := time.Now()
						time.Sleep(lifetime + time.Second)
						if f.open() != 0 {
							t.Fatalf("%d connections are still open", f.open())
						}
						for _, c := range f.conns {
							closedUnderLoad := c.opened.Add(c.age).Before(busyUntil)
							if c.age < lifetime || closedUnderLoad && c.age > lifetime+hold {
								t.Errorf("connection %d lived for %v", c.id, c.age)
							}
						}
					})
				})
			}
		}
	}
}

func TestAConnectionThatExpiredWhileIdleIsNotUsed(t *testing.T) {
	bubble(t, func(t *testing.T, f *fake) {
		p, db := f.pool(sqlpool.Config{})
		db.SetConnMaxLifetime(100 * time.Millisecond)
		fill(t, db, 3)
		time.Sleep(101 * time.Millisecond)
		ok(t, exec(db, "x"))
		f.expect("reset", 4)
		if call := f.log("exec")[0]; !strings.HasSuffix(call, "on 3") || p.Stats().ClosedExpired != 3 {
			t.Errorf("%s, with %+v", call, p.Stats().Totals)
		}
	})
}

func TestASetterReachesTheConnectionsOfAnUnusedDB(t *testing.T) {
	for name, set := range map[string]func(*sql.DB){
		"SetMaxIdleConns":    func(db *sql.DB) { db.SetMaxIdleConns(0) },
		"SetConnMaxLifetime": func(db *sql.DB) { db.SetConnMaxLifetime(time.Minute) },
		"SetConnMaxIdleTime": func(db *sql.DB) { db.SetConnMaxIdleTime(time.Minute) },
	} {
		bubble(t, func(t *testing.T, f *fake) {
			_, db := f.pool(sqlpool.Config{MaxConns: 4})
			fill(t, db, 4)
			time.Sleep(time.Hour)
			set(db)
			time.Sleep(time.Second)
			if f.open() != 0 {
				t.Errorf("a second after %s, %d connections are open", name, f.open())
			}
		})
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
			t.Errorf("%d dials once the DB keeps idle connections again", len(f.log("connect"))-before)
		}
	})
}
