package pgxpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

func openDB(t *testing.T, p *pgxpool.Pool) *sql.DB {
	db := p.OpenDB()
	t.Cleanup(func() { ok(t, db.Close()) })
	return db
}

func TestADBSharesThePoolsLimit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=1")
		acquire(t, r.Pool)
		is(t, openDB(t, r.Pool).PingContext(within(t, 20*ms)), pool.ErrTimeout)
	})
}

func TestSetMaxOpenConnsLimitsOnlyTheDBsShare(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=4")
		db := openDB(t, r.Pool)
		db.SetMaxOpenConns(2)
		db.SetConnMaxLifetime(time.Nanosecond)
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				conn, err := db.Conn(t.Context())
				ok(t, err)
				time.Sleep(time.Second)
				ok(t, conn.Close())
			})
		}
		callers.Wait()
		stats := r.Stats()
		equal(t, "the dials", stats.Dials, 2)
		equal(t, "the limits of the pool and the DB", [2]int{stats.MaxConnections, db.Stats().MaxOpenConnections}, [2]int{4, 2})
	})
}

func TestADBSharesThePoolsConnectionsAndBreaker(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_max_conns=1"))
	db := openDB(t, p)
	var backend uint32
	ok(t, db.QueryRow("select pg_backend_pid()").Scan(&backend))
	equal(t, "the pool's backend, while the DB is idle", pid(t, p), backend)

	conn, err := db.Conn(t.Context())
	ok(t, err)
	ok(t, conn.Raw(func(driverConn any) error {
		own := driverConn.(interface{ Unwrap() driver.Conn }).Unwrap().(*stdlib.Conn)
		equal(t, "the backend under Raw", own.Conn().PgConn().PID(), backend)
		return nil
	}))
	ok(t, conn.Close())

	ok(t, p.SetCircuitBreaker(t.Context(), wm.CircuitOpen))
	_, err = db.Conn(t.Context())
	equal(t, "Conn and Ping are refused", errors.Is(err, pool.ErrCircuitOpen) && errors.Is(db.Ping(), pool.ErrCircuitOpen), true)
	ok(t, errors.Join(p.SetCircuitBreaker(t.Context(), wm.CircuitHalfOpen), db.Close()))
	equal(t, "the pool's backend, after the DB was closed", pid(t, p), backend)
}

func TestAStatementThatADBHasClosedDoesNotServeThePoolsOwnQueries(t *testing.T) {
	t.Parallel()
	const insert = "insert into t values ($1)"
	p := open(t, postgres.NewDatabase(t).DSN("pool_max_conns=1"))
	db := openDB(t, p)
	_, err := db.Exec("create table t (a real)")
	ok(t, err)
	stmt, err := db.Prepare(insert)
	ok(t, err)
	ok(t, stmt.Close())
	_, alterErr := p.Exec(t.Context(), "alter table t alter a type numeric")
	_, err = p.Exec(t.Context(), insert, 1234567.89)
	var stored string
	ok(t, errors.Join(alterErr, err, p.QueryRow(t.Context(), "select a::text from t").Scan(&stored)))
	equal(t, "the stored value", stored, "1234567.89")
}

func TestADBsOpenStatementsFollowASchemaChange(t *testing.T) {
	t.Parallel()
	const insert, read = "insert into t values ($1)", "select a from t"
	check := func(t *testing.T, db *sql.DB, queryRow func(context.Context, string, ...any) pgx.Row) {
		ok(t, second(db.Exec("create table t (a real)")))
		inserter, insertErr := db.Prepare(insert)
		reader, readErr := db.Prepare(read)
		ok(t, errors.Join(insertErr, readErr))
		defer inserter.Close()
		defer reader.Close()
		ok(t, second(db.Exec("alter table t alter a type numeric")))
		ok(t, second(inserter.Exec(1234567.89)))
		var byStmt, byPool float64
		ok(t, errors.Join(reader.QueryRow().Scan(&byStmt), queryRow(t.Context(), read).Scan(&byPool)))
		equal(t, "the stored value", [2]float64{byStmt, byPool}, [2]float64{1234567.89, 1234567.89})
	}
	t.Run("pgx's pool", func(t *testing.T) {
		p, err := upstream.New(t.Context(), postgres.NewDatabase(t).DSN("pool_max_conns=1"))
		ok(t, err)
		defer p.Close()
		db := stdlib.OpenDBFromPool(p)
		defer db.Close()
		check(t, db, p.QueryRow)
	})
	t.Run("this pool", func(t *testing.T) {
		p := open(t, postgres.NewDatabase(t).DSN("pool_max_conns=1"))
		check(t, openDB(t, p), p.QueryRow)
	})
}

func TestADBsStatementsSurviveAnAfterReleaseThatDiscardsAll(t *testing.T) {
	t.Parallel()
	var releases atomic.Int32
	db := openDB(t, open(t, postgres.DSN("pool_max_conns=1", "default_query_exec_mode=exec"), func(c *pgxpool.Config) {
		c.AfterRelease = func(conn *pgx.Conn) bool {
			releases.Add(1)
			_, err := conn.Exec(context.Background(), "discard all")
			return err == nil
		}
	}))
	stmt, err := db.Prepare("select $1::int")
	ok(t, err)
	defer stmt.Close()
	for i := range 3 {
		_, err := stmt.Exec(i)
		ok(t, err)
	}
	equal(t, "the hook ran between the uses", releases.Load() >= 3, true)
}

func TestACancelledQueryOfADBKeepsItsConnectionAndMatchesItsContext(t *testing.T) {
	t.Parallel()
	p := openKeeping(t, postgres.DSN())
	before := pid(t, p)
	ctx, cancel := context.WithTimeout(t.Context(), 500*ms)
	defer cancel()
	_, err := openDB(t, p).ExecContext(ctx, "select pg_sleep(60)")
	equal(t, "the error is the deadline's", errors.Is(err, context.DeadlineExceeded), true)
	equal(t, "the backend", pid(t, p), before)
}
