package testserver

import (
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// MariaDB is a throwaway MariaDB, with one empty database and a user who has
// every privilege.
type MariaDB struct {
	*workspace
	program string
}

// NewMariaDB is [StartMariaDB] for one test.
func NewMariaDB(tb testing.TB) *MariaDB {
	tb.Helper()
	db, err := StartMariaDB()
	return forTest(tb, db, err)
}

// StartMariaDB creates a server and returns once it accepts connections.
func StartMariaDB() (*MariaDB, error) {
	program, err := mariaDBProgram.path()
	if err != nil {
		return nil, err
	}
	db := &MariaDB{program: program}
	err = newWorkspace("mariadb", syscall.SIGKILL, func(w *workspace) error {
		db.workspace = w
		installer, err := exec.LookPath("mariadb-install-db")
		if err != nil {
			return err
		}
		if err := w.run(installer, db.options("--skip-test-db", "--auth-root-authentication-method=socket")...); err != nil {
			return err
		}
		if err := w.writeFile("init.sql", mariaDBInit); err != nil {
			return err
		}
		return db.Start()
	})
	if err != nil {
		return nil, err
	}
	return db, nil
}

const mariaDBInit = `CREATE DATABASE IF NOT EXISTS tidemark;
CREATE USER IF NOT EXISTS tidemark@'` + loopback + `' IDENTIFIED BY '` + Password + `';
GRANT ALL ON *.* TO tidemark@'` + loopback + `';
`

func (db *MariaDB) options(more ...string) []string {
	return slices.Concat([]string{
		"--no-defaults", "--datadir=" + db.path("data"), "--skip-name-resolve",
		"--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
	}, more)
}

// Start starts a stopped server on the same port.
func (db *MariaDB) Start() error {
	return db.serve(db.answers(""), db.program, db.options(
		"--bind-address="+loopback, "--port="+db.port, "--socket="+db.path("socket"), "--init-file="+db.path("init.sql"))...)
}

// Stop shuts the server down in good order.
func (db *MariaDB) Stop() error { return db.stop(syscall.SIGTERM) }

// DSN returns a data source name for github.com/go-sql-driver/mysql.
func (db *MariaDB) DSN() string { return db.DSNVia(db.Addr()) }

// DSNVia is like DSN, at a proxy's address.
func (*MariaDB) DSNVia(addr string) string {
	return fmt.Sprintf("tidemark:%s@tcp(%s)/tidemark", Password, addr)
}
