package sqldiff_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestEightRequestsEachQueryInsideALoopOverRows(t *testing.T) {
	for _, limit := range []int{0, 25} {
		t.Run(fmt.Sprint("limit ", limit), func(t *testing.T) {
			f := newFixture(t, setup{engine: onPgx, limit: limit}, noMaxConns, nil)
			var requests, arrived sync.WaitGroup
			arrived.Add(8)
			for range 8 {
				requests.Go(func() {
					rows, err := f.db.QueryContext(f.ctx, "SELECT 1 UNION ALL SELECT 2")
					arrived.Done()
					if err != nil {
						t.Error(err)
						return
					}
					defer rows.Close()
					arrived.Wait()
					for rows.Next() {
						if got, err := values(f.ctx, f.db, "SELECT 3"); got != "3" {
							t.Errorf("got %q, %v", got, err)
						}
					}
				})
			}
			requests.Wait()
		})
	}
}

func TestSessionsFollowAHostThatMovesOnceTheirLifetimeEnds(t *testing.T) {
	t.Parallel()
	server, err := postgres()
	if err != nil {
		t.Fatal(err)
	}
	successor := testserver.NewPostgres(t, testserver.PostgresOptions{Settings: map[string]string{"cluster_name": "successor"}})
	if _, err := successor.CreateRole("app", -1); err != nil {
		t.Fatal(err)
	}
	for _, sub := range []*subject{noMaxConns, withMaxConns} {
		t.Run(sub.name, func(t *testing.T) {
			host := faultproxy.New(t, server.addr)
			f := newFixture(t, setup{engine: onPgx}, sub, func(string) string { return server.app.Via(host.Addr()).DSN() })
			f.db.SetConnMaxLifetime(time.Second)
			f.await("SELECT current_setting('cluster_name') = 'successor'", "false")
			host.SetTarget(successor.Addr())
			f.await("SHOW cluster_name", "successor")
		})
	}
}

func TestAWriteGetsPastFourIdleSessionsThatAreReadOnly(t *testing.T) {
	for _, sub := range sqlpools {
		t.Run(sub.name, func(t *testing.T) {
			f := newFixture(t, setup{engine: onMariaDB, limit: 4}, sub, func(dsn string) string { return dsn + "&rejectReadOnly=true" })
			f.db.SetMaxIdleConns(4)
			for _, conn := range []*sql.Conn{f.conn(), f.conn(), f.conn(), f.conn()} {
				f.exec(conn, "SET SESSION TRANSACTION READ ONLY")
				f.must(conn.Close())
			}
			f.exec(f.db, "INSERT INTO items (id) VALUES (1)")
			f.expectStored("id", "1")
		})
	}
}

func TestErrBadConnFromRawDiscardsTheConnection(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onPgx, onPq}, func(f *fixture) {
		f.exec(f.db, "SET application_name = 'spoilt'")
		// Like that of the DB's own goroutine, this context can be cancelled and has no deadline.
		conn, err := f.db.Conn(f.Context())
		f.must(err)
		if err := conn.Raw(func(any) error { return driver.ErrBadConn }); !errors.Is(err, driver.ErrBadConn) {
			f.Errorf("Raw returned %v", err)
		}
		if got, err := values(f.ctx, f.db, "SHOW application_name"); err != nil || got == "spoilt" {
			f.Errorf("the next caller has the session %q, %v", got, err)
		}
	})
}

// sqlite.Limit finds its connection in this way. The versions that do so need Go 1.26.
func TestRawPassesAConnectionThatUnwrapsToTheDrivers(t *testing.T) {
	onEachPool(t, setup{}, []*engine{onFile}, func(f *fixture) {
		conn := f.conn()
		defer conn.Close()
		f.must(conn.Raw(func(arg any) error {
			inner, err := noMaxConns.driverConn(arg)
			if got := fmt.Sprintf("%T", inner); !strings.HasPrefix(got, "*sqlite.") {
				f.Errorf("Unwrap gives a %s", got)
			}
			return err
		}))
	})
}

func TestAResultCanBeReadWhileOneCallerWaitsAndAnotherKeepsBusy(t *testing.T) {
	onEachPool(t, setup{limit: 2}, []*engine{onPgx}, func(f *fixture) {
		var others sync.WaitGroup
		defer others.Wait()
		busy, first := f.conn(), f.conn()
		var read atomic.Bool
		others.Go(func() {
			defer busy.Close()
			for !read.Load() && busy.PingContext(f.ctx) == nil {
				pause()
			}
		})
		result, err := first.ExecContext(f.ctx, "SELECT 1")
		f.must(err)

		// The next holder queues before the Conn is closed, and another caller waits behind it.
		handedOver := make(chan *sql.Tx)
		others.Go(func() {
			tx, _ := f.db.BeginTx(f.ctx, nil)
			handedOver <- tx
		})
		time.Sleep(50 * time.Millisecond)
		f.must(first.Close())
		tx := <-handedOver
		if tx == nil {
			f.Fatal("no transaction began")
		}
		others.Go(func() { _ = f.db.PingContext(f.ctx) })
		time.Sleep(50 * time.Millisecond)

		_, err = result.RowsAffected()
		read.Store(true)
		f.must(errors.Join(err, f.ctx.Err(), tx.Commit()))
	})
}
