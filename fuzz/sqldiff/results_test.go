package sqldiff_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestAStatementPreparedAfterAColumnWidensKeepsTheWholeValue(t *testing.T) {
	onEachPool(t, setup{}, []*engine{onPgx, onPq}, func(f *fixture) {
		insert := func(args ...any) {
			stmt, err := f.db.PrepareContext(f.ctx, "INSERT INTO items (id, amount, quantity, due) VALUES ($1, $2, $3, $4)")
			f.must(err)
			_, err = stmt.ExecContext(f.ctx, args...)
			f.must(err)
			f.must(stmt.Close())
		}
		insert(1, 1, 1, noon)
		f.exec(f.db, "DELETE FROM items", "ALTER TABLE items ALTER amount TYPE numeric, ALTER quantity TYPE numeric, ALTER due TYPE timestamp")
		insert(2, 1234567.89, 19.99, noon)
		f.expectStored("concat_ws(', ', amount, quantity, due)", "1234567.89, 19.99, 2024-05-06 12:34:56")
	})
}

func TestEachTenantOfAColdPoolSeesOnlyItsOwnRow(t *testing.T) {
	for _, limit := range []int{0, 3} {
		t.Run(fmt.Sprint("limit ", limit), func(t *testing.T) {
			onEachPool(t, setup{limit: limit, tenants: true}, []*engine{onPgx, onPq}, func(f *fixture) {
				// With no idle connections, the DB dials in the background for those who wait.
				if limit > 0 {
					f.db.SetMaxIdleConns(0)
				}
				f.expectTenantsApart(f.db)
			})
		})
	}
}

func TestEachConnThatTheDBQueuesHasItsOwnTenant(t *testing.T) {
	onEachPool(t, setup{limit: 2, tenants: true}, []*engine{onPgx, onPq}, func(f *fixture) {
		held := f.conn()
		f.db.SetMaxOpenConns(1)
		var tenants sync.WaitGroup
		for n := range 8 {
			tenants.Go(func() {
				for range 10 {
					if err := f.checkTenantOfConn(fmt.Sprint("tenant", n)); err != nil {
						f.Error(err)
					}
				}
			})
		}
		poll.Until(f.T, "the DB has queued them", func() bool { return f.db.Stats().WaitCount == 8 })
		f.must(held.Close())
		tenants.Wait()
	})
}

func (f *fixture) checkTenantOfConn(want string) error {
	conn, err := f.db.Conn(asTenant(f.ctx, want))
	if err != nil {
		return err
	}
	defer conn.Close()
	got, err := values(f.ctx, conn, "SHOW app.tenant")
	if err == nil && got != want {
		return fmt.Errorf("%s runs as %q", want, got)
	}
	return err
}

func TestOpenDBRunsThePrepareConnOfANew2Pool(t *testing.T) {
	f := newFixture(t, setup{engine: onPgx}, plain, nil)
	p, err := pgxpool.New2(f.ctx, f.dsn, pgxpool.Options{MaxConns: 3, PrepareConn: prepareTenant})
	f.must(err)
	defer p.Close()
	db := p.OpenDB()
	f.expectTenantsApart(db)
	f.must(db.Close())
	f.must(p.Ping(f.ctx))
}

func (f *fixture) expectTenantsApart(db *sql.DB) {
	f.exec(f.admin, "INSERT INTO "+f.table+" (id, tenant) SELECT n, 'tenant' || n FROM generate_series(0, 7) n")
	var tenants sync.WaitGroup
	for n := range 8 {
		tenants.Go(func() {
			tenant := fmt.Sprint("tenant", n)
			for range 10 {
				if got, err := values(asTenant(f.ctx, tenant), db, "SELECT tenant FROM items"); err != nil || got != tenant {
					f.Errorf("%s sees %q, %v", tenant, got, err)
				}
			}
		})
	}
	tenants.Wait()
}

func TestARawRollbackOnOneConnectionStoresNothing(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onPq, onMariaDB, onFile, onMemory, onHiddenFile, onHiddenMemory}, func(f *fixture) {
		f.exec(f.db, "BEGIN", "INSERT INTO items (id) VALUES (1)", "ROLLBACK", "BEGIN", "INSERT INTO items (id) VALUES (2)", "COMMIT")
		f.expectStored("id", "2")
	})
}

func (f *fixture) expectErrorThatNamesBeginTx(statement string) {
	f.Helper()
	if _, err := f.db.ExecContext(f.ctx, statement); err == nil || !strings.Contains(err.Error(), "BeginTx") {
		f.Errorf("%s: got %v, want an error that names BeginTx", statement, err)
	}
}

// database/sql would run the next statement on a new connection, where it commits by itself.
func TestARawTransactionIsNotLostInSilenceWithItsConnection(t *testing.T) {
	for name, lose := range map[string]func(f *fixture){
		"ErrBadConn":         func(f *fixture) { _ = f.conn().Raw(func(any) error { return driver.ErrBadConn }) },
		"SetMaxIdleConns":    func(f *fixture) { f.db.SetMaxIdleConns(0) },
		"SetConnMaxLifetime": func(f *fixture) { f.db.SetConnMaxLifetime(1) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachPool(t, setup{limit: 1}, []*engine{onPq, onMariaDB}, func(f *fixture) {
				f.exec(f.db, "BEGIN", "INSERT INTO items (id) VALUES (1)")
				lose(f)
				f.expectErrorThatNamesBeginTx("COMMIT")
				f.exec(f.db, "INSERT INTO items (id) VALUES (2)")
				f.expectStored("id", "2")
			})
		})
	}
}

func TestARawTransactionThatShowsAfterItsRowsFailsItsOwnCallerOnly(t *testing.T) {
	onEachPool(t, setup{limit: 2}, []*engine{onPq, onMariaDB}, func(f *fixture) {
		for _, text := range []string{"SELECT 1; BEGIN", "BEGIN; SELECT 1"} {
			err := f.db.QueryRowContext(f.ctx, text).Scan(new(int))
			if err == nil || !strings.Contains(err.Error(), "BeginTx") {
				f.Errorf("%s: got %v, want an error that names BeginTx", text, err)
			}
		}
		f.exec(f.db, "INSERT INTO items (id) VALUES (2)")
		f.expectStored("id", "2")
	})
}

func TestATransactionThatShowsAfterItsRowsWorksWhereItsConnectionIsKept(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onPq, onMariaDB}, func(f *fixture) {
		rollBack := func(q querier) {
			_, err := values(f.ctx, q, "BEGIN; SELECT 1")
			f.must(err)
			f.exec(q, "INSERT INTO items (id) VALUES (1)", "ROLLBACK")
		}
		rollBack(f.db)
		conn := f.conn()
		rollBack(conn)
		f.must(conn.Close())
		f.expectStored("id", "")
	})
}

// MySQL sends no status with an error.
func TestAQueryThatFailsAfterItsRowsPassesNoTransactionToTheNextCaller(t *testing.T) {
	onEachPool(t, setup{limit: 2}, []*engine{onMariaDB}, func(f *fixture) {
		rows, err := f.db.QueryContext(f.ctx, "BEGIN NOT ATOMIC SELECT 1; START TRANSACTION; SIGNAL SQLSTATE '45000'; END")
		f.must(err)
		for rows.NextResultSet() {
		}
		if rows.Err() == nil {
			f.Error("the query did not fail")
		}
		f.must(rows.Close())
		f.exec(f.db, "INSERT INTO items (id) VALUES (1)")
		f.expectStored("id", "1")
	})
}

func TestAQueryOfSeveralStatementsKeepsItsResultSetsAndColumnTypes(t *testing.T) {
	describeSets := func(f *fixture, db *sql.DB) (sets []string) {
		rows, err := db.QueryContext(f.ctx, "SELECT CAST(1 AS DECIMAL(5, 2)); SELECT CAST('a' AS CHAR(3))")
		f.must(err)
		defer rows.Close()
		for more := true; more; more = rows.NextResultSet() {
			types, err := rows.ColumnTypes()
			f.must(err)
			sets = append(sets, fmt.Sprint(*types[0], types[0].ScanType().String()))
			for rows.Next() {
			}
		}
		f.must(rows.Err())
		return sets
	}
	onEachPool(t, setup{}, []*engine{onPq, onMariaDB}, func(f *fixture) {
		oracle, err := sql.Open(f.engine.driver, f.dsn)
		f.must(err)
		defer oracle.Close()
		if got, want := describeSets(f, f.db), describeSets(f, oracle); len(got) != 2 || !slices.Equal(got, want) {
			f.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAQueryCanBeginAndEndATransactionAroundItsRows(t *testing.T) {
	onEachPool(t, setup{limit: 2}, []*engine{onPq, onMariaDB}, func(f *fixture) {
		got, err := values(f.ctx, f.db, "BEGIN; SELECT 7; INSERT INTO items (id) VALUES (1); COMMIT")
		if err != nil || got != "7" {
			f.Errorf("got %q, %v", got, err)
		}
		f.exec(f.db, "INSERT INTO items (id) VALUES (2)")
		f.expectStored("id", "1 2")
	})
}

func TestAProcedureThatFailsPassesNoTransactionToTheNextCaller(t *testing.T) {
	onEachPool(t, setup{limit: 2}, []*engine{onMariaDB}, func(f *fixture) {
		if _, err := f.db.ExecContext(f.ctx, "CALL procs.give_up()"); err == nil {
			f.Error("the procedure did not fail")
		}
		f.exec(f.db, "INSERT INTO items (id) VALUES (1)")
		f.expectStored("id", "1")
	})
}

func TestAClosedConnPassesNoTransactionToTheNextCaller(t *testing.T) {
	for _, e := range []*engine{onPgx, onPq, onMariaDB} {
		t.Run(e.name, func(t *testing.T) {
			onEachPool(t, setup{limit: 1}, []*engine{e}, func(f *fixture) {
				for _, o := range e.openers {
					conn := f.conn()
					f.exec(conn, o.sql, "INSERT INTO items (id) VALUES (1)")
					f.must(conn.Close())
					f.exec(f.db, "INSERT INTO items (id) VALUES (2)")
					if f.expectStored("id", "2"); f.Failed() {
						f.Fatalf("after %q", o.sql)
					}
					f.exec(f.db, "DELETE FROM items")
				}
			})
		})
	}
}

func TestADatabaseInMemorySurvivesScripts(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onMemory, onHiddenMemory}, func(f *fixture) {
		f.exec(f.db,
			"BEGIN; INSERT INTO items (id, note) VALUES (1, 'a'); END;",
			`BEGIN; INSERT INTO items (id, note) VALUES (2, 'C:\'); COMMIT;`,
			`INSERT INTO items (id, note) VALUES (3, 'C:\'); INSERT INTO items (id, note) VALUES (4, ';BEGIN;')`,
		)
		f.expectStored("note", `a C:\ C:\ ;BEGIN;`)
	})
}

func TestADatabaseInMemorySurvivesDeadlinesThatFallDuringABorrow(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onMemory, onHiddenMemory}, func(f *fixture) {
		f.exec(f.db, "INSERT INTO items (id) VALUES (1)")
		raceDeadlines(f.ctx, f.db, 400)
		f.expectStored("id", "1")
	})
}

// The database is in the first connection. The second caller gets another, which is empty.
func TestADatabaseInMemorySurvivesTheSettersAfterTwoCallersOverlapped(t *testing.T) {
	for name, test := range map[string]struct {
		set          func(*sql.DB)
		releaseOrder [2]int
	}{
		"SetConnMaxIdleTime": {func(db *sql.DB) { db.SetConnMaxIdleTime(time.Second) }, [2]int{1, 0}},
		"SetMaxIdleConns":    {func(db *sql.DB) { db.SetMaxIdleConns(1) }, [2]int{0, 1}},
	} {
		for _, sub := range []*subject{plain, noMaxConns} {
			t.Run(name+"/"+sub.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := newFixture(t, setup{engine: onMemory}, sub, nil)
					test.set(f.db)
					f.exec(f.db, "INSERT INTO items (id) VALUES (1)")
					conns := [2]*sql.Conn{f.conn(), f.conn()}
					for _, i := range test.releaseOrder {
						f.must(conns[i].Close())
					}
					for range 20 {
						f.expectStored("id", "1")
						time.Sleep(900 * time.Millisecond)
					}
				})
			})
		}
	}
}

func TestADatabaseInMemorySurvivesAQueueWithOneIdleConnectionAllowed(t *testing.T) {
	onEachPool(t, setup{limit: 1}, []*engine{onMemory, onHiddenMemory}, func(f *fixture) {
		f.db.SetMaxIdleConns(1)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range 20 {
					result, err := f.db.ExecContext(f.ctx, "DELETE FROM items")
					if got := describeResult(result, err); !strings.HasPrefix(got, "0 affected") {
						f.Error(got)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestWithNoIdleConnectionsEachCallHasANewSession(t *testing.T) {
	for _, sub := range sqlpools {
		t.Run(sub.name, func(t *testing.T) {
			f := newFixture(t, setup{engine: onFile, limit: 2}, sub, nil)
			f.db.SetMaxIdleConns(0)
			for range 20 {
				f.exec(f.db, "CREATE TEMPORARY TABLE once (n)")
			}
		})
	}
}

func TestAStatementThatACancelledTransactionUsedIsStillClosed(t *testing.T) {
	const insert = "INSERT INTO items (id, amount) VALUES ($1, $2)"
	onEachPool(t, setup{limit: 2}, []*engine{onPgx}, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		tx, err := f.db.BeginTx(ctx, nil)
		f.must(err)
		stmt, err := f.db.PrepareContext(f.ctx, insert)
		f.must(err)
		_, err = tx.Stmt(stmt).ExecContext(f.ctx, 1, 1)
		f.must(err)
		other := f.conn()
		cancel()
		// The ALTER waits for the rollback, and for its connection.
		f.exec(f.db, "ALTER TABLE items ALTER amount TYPE numeric")
		f.must(other.Close())
		f.must(stmt.Close())

		for id, conn := range []*sql.Conn{f.conn(), f.conn()} {
			_, err = conn.ExecContext(f.ctx, insert, id, 1234567.89)
			f.must(errors.Join(err, conn.Close()))
		}
		f.expectStored("amount", "1234567.89 1234567.89")
	})
}
