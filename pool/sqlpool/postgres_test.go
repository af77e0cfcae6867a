package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	roles := 0
	sqlsuite.Run(t, func(t *testing.T) sqlsuite.Database {
		roles++
		login, err := server.CreateRole(fmt.Sprint("suite", roles), -1)
		ok(t, err)
		return sqlsuite.Database{
			Addr: server.Addr(),
			Connector: func(addr string, wrong bool) driver.Connector {
				config := parse(t, login.Via(addr).DSN())
				if wrong {
					config.Password += "?"
				}
				return stdlib.GetConnector(config)
			},
			Kill: func() {
				_, err := login.KillBackends()
				ok(t, err)
			},
			Sleeping: func() int {
				n, err := login.QueryInt("select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'")
				ok(t, err)
				return n
			},
			Limit:     func(n int) { ok(t, login.Exec(fmt.Sprintf("alter role %s connection limit %d", login.User, n))) },
			Echo:      "select $1::int",
			Sleep:     "select pg_sleep($1)",
			SessionID: "select pg_backend_pid()",
			Prepared:  "select count(*) from pg_prepared_statements",
		}
	})
}

func parse(t *testing.T, dsn string) pgx.ConnConfig {
	t.Helper()
	config, err := pgx.ParseConfig(dsn)
	ok(t, err)
	return *config
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// traced wraps its connections as tracing drivers do.
type traced struct{ driver.Connector }

type tracedConn struct{ driver.Conn }

func (c tracedConn) Raw() driver.Conn { return c.Conn }

func (t traced) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := t.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return tracedConn{conn}, nil
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	ok(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

func TestWithPgx(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.PostgresOptions{TLS: true})

	t.Run("RawReachesCopyFromAndWhatItLeavesOpenIsUndone", func(t *testing.T) {
		db := sqlsuite.Pooled.Open(t, stdlib.GetConnector(parse(t, server.NewDatabase(t).DSN())), 1)
		ok(t, exec(db, "create table t (n int)"))
		conn := borrow(t, db)
		ok(t, conn.Raw(func(driverConn any) error {
			own := sqlpool.Unwrap(driverConn).(*stdlib.Conn).Conn()
			_, copyErr := own.CopyFrom(t.Context(), pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}}))
			_, err := own.Exec(t.Context(), "begin; delete from t")
			return errors.Join(copyErr, err)
		}))
		ok(t, conn.Close())
		if n := number(t, db, "select count(*) from t"); n != 2 {
			t.Errorf("%d rows, want 2", n)
		}
	})

	t.Run("AKilledSessionIsSeenThroughTLSAndAWrappingDriver", func(t *testing.T) {
		db := sqlsuite.Pooled.Open(t, traced{stdlib.GetConnector2(server.TLSDSN(), stdlib.Options2{})}, 1)
		before := number(t, db, "select pg_backend_pid()")
		_, err := server.KillBackends()
		ok(t, err)
		time.Sleep(100 * time.Millisecond) // for the kernel to tell the pool, which shows no sign of it
		if after := number(t, db, "select pg_backend_pid()"); after == before {
			t.Error("the session was not killed")
		}
	})

	t.Run("OneWriteFailsWhenSessionsAreLeftReadOnly", func(t *testing.T) {
		// The pool keeps its old sessions back for a few times its fastest dial. That must outlast a loaded machine's.
		proxy := faultproxy.New(t, server.Addr())
		proxy.SetDialDelay(400 * time.Millisecond)
		p, err := sqlpool.New(stdlib.GetConnector(parse(t, server.NewDatabase(t).Via(proxy.Addr()).DSN())), sqlpool.Config{MaxConns: 4, MinIdle: 4})
		ok(t, err)
		defer p.Close()
		ok(t, p.Ready(t.Context()))
		proxy.SetDialDelay(0)
		db := p.DB()
		ok(t, exec(db, "create table t (n int)"))
		conns := []*sql.Conn{borrow(t, db), borrow(t, db), borrow(t, db), borrow(t, db)}
		for _, conn := range conns {
			_, err := conn.ExecContext(t.Context(), "set default_transaction_read_only = on")
			ok(t, errors.Join(err, conn.Close()))
		}
		for range 20 {
			_ = exec(db, "insert into t values (1)")
		}
		if n := number(t, db, "select count(*) from t"); n != 19 {
			t.Errorf("%d of 20 writes worked, want 19", n)
		}
	})

	t.Run("APoolAimedAtAReplicaKeepsItsSession", func(t *testing.T) {
		db := sqlsuite.Pooled.Open(t, stdlib.GetConnector(parse(t, server.DSN("default_transaction_read_only=on"))), 1)
		before := number(t, db, "select pg_backend_pid()")
		if err := exec(db, "create table t (n int)"); err == nil || number(t, db, "select pg_backend_pid()") != before {
			t.Errorf("the write returned %v, or the session was replaced", err)
		}
	})

	t.Run("WithoutACacheStatementsSurviveAHookThatDiscardsAll", func(t *testing.T) {
		discard := stdlib.OptionResetSession(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "discard all")
			return err
		})
		p, err := sqlpool.New(stdlib.GetConnector(parse(t, server.DSN()), discard), sqlpool.Config{StatementCacheSize: sqlpool.NoStatementCache})
		ok(t, err)
		defer p.Close()
		stmt := prepare(t, p.DB(), "select $1::int")
		ok(t, errors.Join(run(stmt, 1), run(stmt, 2), run(stmt, 3)))
	})

	t.Run("AnIdleConnectionIsPingedOnceNotTwice", func(t *testing.T) {
		proxy := faultproxy.New(t, server.Addr())
		db := sqlsuite.Pooled.Open(t, stdlib.GetConnector(parse(t, server.Via(proxy.Addr()).DSN())), 1)
		ok(t, exec(db, "select 1"))
		time.Sleep(1100 * time.Millisecond)
		proxy.ResetCounts()
		if ok(t, exec(db, "select 1")); proxy.Counts().RoundTrips != 2 {
			t.Errorf("%d round trips, want 2", proxy.Counts().RoundTrips)
		}
	})
}
