package testserver_test

import (
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, dsn string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	check(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func wantText(t *testing.T, conn *pgx.Conn, expression, want string) {
	t.Helper()
	var got string
	check(t, conn.QueryRow(t.Context(), "SELECT ("+expression+")::text").Scan(&got))
	if got != want {
		t.Errorf("%s = %s, want %s", expression, got, want)
	}
}

func wantSQLState(t *testing.T, err error, want string) {
	t.Helper()
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) || pgErr.Code != want {
		t.Errorf("got %v, want SQLSTATE %s", err, want)
	}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{TLS: true, Settings: map[string]string{"work_mem": "7MB"}})

	t.Run("takes its settings and the DSN's", func(t *testing.T) {
		conn := connect(t, pg.DSN("application_name=a b&c"))
		wantText(t, conn, "current_setting('work_mem')", "7MB")
		wantText(t, conn, "current_setting('application_name')", "a b&c")
	})
	t.Run("checks the password", func(t *testing.T) {
		_, err := pgx.Connect(t.Context(), strings.Replace(pg.DSN(), testserver.Password, "wrong", 1))
		wantSQLState(t, err, "28P01")
	})
	t.Run("serves TLS and a Unix socket", func(t *testing.T) {
		wantText(t, connect(t, pg.TLSDSN()), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "true")
		wantText(t, connect(t, pg.SocketDSN()), "inet_client_addr() IS NULL", "true")
	})
	t.Run("holds a role to its limit", func(t *testing.T) {
		role, err := pg.CreateRole("limited", 1)
		check(t, err)
		wantText(t, connect(t, role.DSN()), "current_user", "limited")
		_, err = pgx.Connect(t.Context(), role.DSN())
		wantSQLState(t, err, "53300")
	})
	t.Run("kills the backends of one database", func(t *testing.T) {
		db := pg.NewDatabase(t)
		victim, bystander := connect(t, db.DSN()), connect(t, pg.DSN())
		if n, err := db.Backends(); n != 1 || err != nil {
			t.Errorf("Backends = %d, %v, want 1", n, err)
		}
		if n, err := db.KillBackends(); n != 1 || err != nil {
			t.Errorf("KillBackends = %d, %v, want 1", n, err)
		}
		wantSQLState(t, victim.Ping(t.Context()), "57P01")
		check(t, bystander.Ping(t.Context()))
	})
	t.Run("shares one backend through PgBouncer", func(t *testing.T) {
		dsn := pg.NewPgBouncer(t, 1).DSN("default_query_exec_mode=exec")
		var pid string
		check(t, connect(t, dsn).QueryRow(t.Context(), "SELECT pg_backend_pid()::text").Scan(&pid))
		wantText(t, connect(t, dsn), "pg_backend_pid()", pid)
	})
	t.Run("keeps its data across restarts", func(t *testing.T) {
		check(t, pg.Exec("CREATE TABLE kept AS SELECT 42 AS n"))
		for _, how := range []testserver.Shutdown{testserver.Fast, testserver.Immediate} {
			before := connect(t, pg.DSN())
			check(t, pg.Restart(how))
			if before.Ping(t.Context()) == nil {
				t.Error("a session outlived the restart")
			}
			wantText(t, connect(t, pg.DSN()), "SELECT n FROM kept", "42")
		}
	})
	t.Run("fails over to a synchronous standby", func(t *testing.T) {
		standby := pg.NewStandby(t, testserver.Synchronous)
		wantText(t, connect(t, standby.DSN()), "pg_is_in_recovery()", "true")
		check(t, pg.Exec("CREATE TABLE replicated AS SELECT 7 AS n"))
		check(t, pg.Stop(testserver.Immediate))
		check(t, standby.Promote())
		either := pg.Via(pg.Addr(), standby.Addr())
		wantText(t, connect(t, either.DSN("target_session_attrs=read-write")), "SELECT n FROM replicated", "7")
	})
}

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := testserver.StartPostgres(testserver.PostgresOptions{Settings: map[string]string{"no_such_mem": "1MB"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_mem") {
		t.Errorf("got %v, want an error that names no_such_mem", err)
	}
}

func TestAWrongPostgresFolderIsNamed(t *testing.T) {
	t.Setenv("TIDEMARK_PG_BIN", t.TempDir())
	_, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err == nil || !strings.Contains(err.Error(), "TIDEMARK_PG_BIN") {
		t.Errorf("got %v, want an error that names TIDEMARK_PG_BIN", err)
	}
}

type restartable interface {
	Addr() string
	Stop() error
	Start() error
}

// wantReplyAcrossRestart checks that a server answers request, stops, and
// answers again.
func wantReplyAcrossRestart(t *testing.T, server restartable, request, want string) {
	t.Helper()
	ask := func() {
		conn, err := net.Dial("tcp", server.Addr())
		check(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, request)
		check(t, err)
		reply := make([]byte, 256)
		n, err := conn.Read(reply)
		check(t, err)
		if !strings.Contains(string(reply[:n]), want) {
			t.Errorf("got %q, want %s in it", reply[:n], want)
		}
	}
	ask()
	check(t, server.Stop())
	if conn, err := net.Dial("tcp", server.Addr()); err == nil {
		conn.Close()
		t.Error("the stopped server still listens")
	}
	check(t, server.Start())
	ask()
}

func TestMariaDBAnswersAcrossARestart(t *testing.T) {
	t.Parallel()
	wantReplyAcrossRestart(t, testserver.NewMariaDB(t), "", "MariaDB")
}

func TestRedisAnswersAcrossARestart(t *testing.T) {
	t.Parallel()
	wantReplyAcrossRestart(t, testserver.NewRedis(t), "PING\r\n", "+PONG")
}

func TestPromtoolRuns(t *testing.T) {
	t.Parallel()
	promtool, err := testserver.Promtool()
	check(t, err)
	check(t, exec.Command(promtool, "--version").Run())
}
