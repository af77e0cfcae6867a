package sqldiff_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"modernc.org/sqlite"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// An engine is a driver and the database that it talks to.
type engine struct {
	*dialect
	name, driver string
	create       func() (*store, error)
	// inMemory means that the one connection is the database.
	inMemory bool
	// knowsTransactions means that the driver keeps track of whether one is open.
	knowsTransactions bool
	// dropsTransactions means that the driver's ResetSession discards a connection that is in a transaction.
	dropsTransactions bool
}

var (
	onPgx          = &engine{dialect: postgresSQL, name: "pgx", driver: "pgx", create: newPostgresStore, knowsTransactions: true, dropsTransactions: true}
	onPq           = &engine{dialect: postgresSQL, name: "pq", driver: "postgres", create: newPostgresStore, knowsTransactions: true}
	onMariaDB      = &engine{dialect: mariaSQL, name: "mariadb", driver: "mysql", create: newMariaStore, knowsTransactions: true}
	onFile         = &engine{dialect: sqliteSQL, name: "sqlite", driver: "sqlite", create: newFileStore}
	onMemory       = &engine{dialect: sqliteSQL, name: "memory", driver: "sqlite", create: newMemoryStore, inMemory: true}
	onHiddenFile   = &engine{dialect: sqliteSQL, name: "hidden-file", driver: "hidden", create: newFileStore}
	onHiddenMemory = &engine{dialect: sqliteSQL, name: "hidden-memory", driver: "hidden", create: newMemoryStore, inMemory: true}

	engines = []*engine{onPgx, onPq, onMariaDB, onFile, onMemory, onHiddenFile, onHiddenMemory}
)

// A hidingDriver wraps connections with no Unwrap, so that a pool cannot tell whose they are.
type hidingDriver struct{ driver.Driver }

type hiddenConn struct{ fullConn }

func (d hidingDriver) Open(dsn string) (driver.Conn, error) {
	conn, err := d.Driver.Open(dsn)
	if err != nil {
		return nil, err
	}
	return hiddenConn{conn.(fullConn)}, nil
}

// A store is an empty schema, database or file that belongs to one run.
type store struct {
	dsn string
	// admin sees every row of items, which it calls table. It is nil for a database in memory.
	admin *sql.DB
	table string
	drop  func() error
}

var (
	storeCount atomic.Int64

	cleanupMu sync.Mutex
	cleanups  []io.Closer
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{})
	sql.Register("hidden", hidingDriver{&sqlite.Driver{}})
	code := m.Run()
	for _, c := range cleanups {
		if err := c.Close(); err != nil {
			log.Print(err)
			code = 1
		}
	}
	os.Exit(code)
}

func closeAtExit(c io.Closer) {
	cleanupMu.Lock()
	defer cleanupMu.Unlock()
	cleanups = append(cleanups, c)
}

// A postgresServer has an ordinary role for the programs, since row-level security spares a superuser.
type postgresServer struct {
	addr  string
	app   testserver.Login
	admin *sql.DB
}

var postgres = sync.OnceValues(func() (*postgresServer, error) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{Settings: map[string]string{"max_connections": "200"}})
	if err != nil {
		return nil, err
	}
	closeAtExit(server)
	app, err := server.CreateRole("app", -1)
	if err != nil {
		return nil, err
	}
	superuser := app
	superuser.User = server.User
	admin, err := sql.Open("pgx", superuser.DSN())
	return &postgresServer{server.Addr(), app, admin}, err
})

func newPostgresStore() (*store, error) {
	server, err := postgres()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("run", storeCount.Add(1))
	_, err = server.admin.Exec("CREATE SCHEMA " + name + " AUTHORIZATION app")
	return &store{
		dsn: server.app.DSN("options=-csearch_path=" + name), admin: server.admin, table: name + ".items",
		drop: func() error { return execAll(server.admin, "DROP SCHEMA "+name+" CASCADE") },
	}, err
}

type mariaServer struct {
	config *mysql.Config
	admin  *sql.DB
}

var mariaDB = sync.OnceValues(func() (*mariaServer, error) {
	server, err := testserver.StartMariaDB()
	if err != nil {
		return nil, err
	}
	closeAtExit(server)
	config, err := mysql.ParseDSN(server.DSN())
	if err != nil {
		return nil, err
	}
	config.MultiStatements = true
	admin, err := sql.Open("mysql", config.FormatDSN())
	if err != nil {
		return nil, err
	}
	return &mariaServer{config, admin}, execAll(admin,
		"SET GLOBAL max_connections = 1000, innodb_file_per_table = OFF, innodb_flush_log_at_trx_commit = 0, sync_frm = OFF",
		"SET GLOBAL TRANSACTION ISOLATION LEVEL READ COMMITTED",
		"CREATE DATABASE procs",
		"CREATE PROCEDURE procs.prepare_batch() START TRANSACTION",
		"CREATE PROCEDURE procs.bulk_mode() SET autocommit = 0",
		"CREATE PROCEDURE procs.give_up() BEGIN START TRANSACTION; SIGNAL SQLSTATE '45000'; END",
	)
})

func newMariaStore() (*store, error) {
	server, err := mariaDB()
	if err != nil {
		return nil, err
	}
	config := server.config.Clone()
	config.DBName = fmt.Sprint("run", storeCount.Add(1))
	return &store{
		dsn: config.FormatDSN(), admin: server.admin, table: config.DBName + ".items",
		drop: func() error { return execAll(server.admin, "DROP DATABASE "+config.DBName) },
	}, execAll(server.admin, "CREATE DATABASE "+config.DBName)
}

// newFileStore makes writers queue for SQLite's one write lock, where by default they would fail at random.
func newFileStore() (*store, error) {
	dir, err := os.MkdirTemp("", "tidemark-sqldiff-")
	if err != nil {
		return nil, err
	}
	dsn := "file:" + filepath.Join(dir, "db") + "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=synchronous(off)"
	admin, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	return &store{
		dsn: dsn, admin: admin, table: "items",
		drop: func() error { return errors.Join(admin.Close(), os.RemoveAll(dir)) },
	}, execAll(admin, "PRAGMA journal_mode = wal", "SELECT * FROM sqlite_master")
}

func newMemoryStore() (*store, error) {
	return &store{dsn: ":memory:", table: "items", drop: func() error { return nil }}, nil
}

// stored describes the rows that have been committed. It asks db only if nobody else can see them.
func (s *store) stored(db *sql.DB) string {
	if s.admin != nil {
		db = s.admin
	}
	return readRows(db.Query("SELECT * FROM " + s.table + " ORDER BY id"))
}

func execAll(db *sql.DB, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// readRows describes all that rows tells of itself, and closes it.
func readRows(rows *sql.Rows, err error) string {
	if err != nil {
		return describe(err)
	}
	defer rows.Close()
	var text strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		columns, err := rows.ColumnTypes()
		if err != nil {
			return describe(err)
		}
		values, targets := make([]any, len(columns)), make([]any, len(columns))
		for i, c := range columns {
			targets[i] = &values[i]
			fmt.Fprintf(&text, "%s:%s ", c.Name(), c.DatabaseTypeName())
		}
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return describe(err)
			}
			for i, value := range values {
				if bytes, ok := value.([]byte); ok {
					values[i] = "b'" + string(bytes) + "'"
				}
			}
			fmt.Fprint(&text, values)
		}
	}
	if err := rows.Err(); err != nil {
		return describe(err)
	}
	return text.String()
}
