package main

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A server is a MariaDB, with one connection to it that no fault touches.
type server struct {
	*testserver.MariaDB
	admin     *sql.DB
	databases int
}

func newServer(tb testing.TB) *server {
	s := &server{MariaDB: testserver.NewMariaDB(tb)}
	s.admin = sqlsuite.Plain.Open(tb, s.connector(tb, func(*mysql.Config) {}), 1)
	return s
}

func (s *server) connector(tb testing.TB, edit func(*mysql.Config)) driver.Connector {
	config, err := mysql.ParseDSN(s.DSN())
	ok(tb, err)
	config.Logger = &mysql.NopLogger{}
	edit(config)
	connector, err := mysql.NewConnector(config)
	ok(tb, err)
	return connector
}

func (s *server) exec(tb testing.TB, format string, args ...any) {
	tb.Helper()
	_, err := s.admin.Exec(fmt.Sprintf(format, args...))
	ok(tb, err)
}

func (s *server) kill(tb testing.TB, database string) {
	for {
		var id int
		err := s.admin.QueryRow("select id from information_schema.processlist where db = ?", database).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			return
		}
		ok(tb, err)
		_, err = s.admin.Exec(fmt.Sprint("kill ", id))
		if unknownSession := (&mysql.MySQLError{Number: 1094}); !errors.Is(err, unknownSession) {
			ok(tb, err)
		}
	}
}

func (s *server) newDatabase(tb testing.TB) sqlsuite.Database {
	s.databases++
	name := fmt.Sprint("suite", s.databases)
	s.exec(tb, "create database %s", name)
	return sqlsuite.Database{
		Addr: s.Addr(),
		Connector: func(addr string, wrong bool) driver.Connector {
			return s.connector(tb, func(config *mysql.Config) {
				if config.Addr, config.DBName = addr, name; wrong {
					config.Passwd += "?"
				}
			})
		},
		Kill: func() { s.kill(tb, name) },
		Sleeping: func() (n int) {
			ok(tb, s.admin.QueryRow("select count(*) from information_schema.processlist where db = ? and state = 'User sleep'", name).Scan(&n))
			return n
		},
		Limit: func(n int) {
			s.exec(tb, "set global max_connections = %d", n)
			tb.Cleanup(func() { s.exec(tb, "set global max_connections = default") })
		},
		Echo:      "select ?",
		Sleep:     "select sleep(?)",
		SessionID: "select connection_id()",
		Prepared: `select sum(if(variable_name = 'COM_STMT_PREPARE', 1, -1) * variable_value) from information_schema.session_status
			where variable_name in ('COM_STMT_PREPARE', 'COM_STMT_CLOSE')`,
	}
}

func TestOnMariaDB(t *testing.T) {
	s := newServer(t)

	t.Run("TheProgramGetsEveryAnswerOnAtMost16Connections", func(t *testing.T) {
		var out strings.Builder
		ok(t, run(t.Context(), &out, s.DSN()))
		var connections int
		if _, err := fmt.Sscanf(out.String(), "the squares sum to 333383335000, on %d connections", &connections); err != nil || connections > 16 {
			t.Errorf("got %q", &out)
		}
	})

	t.Run("AMissingDatabaseIsReportedAtOnceAsTheDriversError", func(t *testing.T) {
		p, err := sqlpool.New(s.connector(t, func(c *mysql.Config) { c.DBName = "missing" }), sqlpool.Config{AcquireTimeout: time.Hour})
		ok(t, err)
		defer p.Close()
		if err := p.DB().PingContext(t.Context()); !errors.Is(err, &mysql.MySQLError{Number: 1049}) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("AQueryAfterUSEReadsTheNewDatabase", func(t *testing.T) {
		for _, tenant := range []string{"ann", "bob"} {
			s.exec(t, "create database %s", tenant)
			s.exec(t, "create table %s.owner select '%[1]s' as name", tenant)
		}
		const query = "select name from owner where name <> ?"
		db := sqlsuite.Pooled.Open(t, s.connector(t, func(c *mysql.Config) { c.DBName = "ann" }), 1)
		stmt, err := db.PrepareContext(t.Context(), query)
		ok(t, err)
		defer stmt.Close()
		conn, err := db.Conn(t.Context())
		ok(t, err)
		defer conn.Close()
		_, err = conn.ExecContext(t.Context(), "use bob")
		ok(t, err)
		var name string
		if ok(t, conn.QueryRowContext(t.Context(), query, "").Scan(&name)); name != "bob" {
			t.Errorf("read from %s", name)
		}
	})

	sqlsuite.Run(t, func(t *testing.T) sqlsuite.Database { return s.newDatabase(t) })
}

func TestTheProgramLinksNoPgx(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	ok(t, err)
	if list := string(packages); !strings.Contains(list, "pool/sqlpool") || strings.Contains(list, "jackc") {
		t.Errorf("it links:\n%s", list)
	}
}
