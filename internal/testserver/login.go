package testserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// A Login is a role and a database on a PostgreSQL server, and the address at
// which clients reach them.
type Login struct {
	User, Database string

	addrs  []string
	server *Postgres
}

// Via returns the login at other addresses: a proxy's, or several for a
// multi-host string.
func (l Login) Via(addrs ...string) Login {
	l.addrs = addrs
	return l
}

// DSN returns a connection URL with sslmode=disable and params, each of the
// form "key=value".
func (l Login) DSN(params ...string) string {
	query := url.Values{"sslmode": {"disable"}}
	for _, param := range params {
		key, value, _ := strings.Cut(param, "=")
		query.Set(key, value)
	}
	dsn := url.URL{
		Scheme: "postgres",
		User:   url.UserPassword(l.User, Password),
		Host:   strings.Join(l.addrs, ","),
		Path:   "/" + l.Database,
		// A plus is not a space in PostgreSQL's URLs.
		RawQuery: strings.ReplaceAll(query.Encode(), "+", "%20"),
	}
	return dsn.String()
}

// Exec runs sql, which may be several statements, in the login's database.
// Like QueryInt, Backends and KillBackends, it connects anew as the superuser,
// straight to the server, so no proxy or role limit sees it.
func (l Login) Exec(sql string) error {
	return l.asSuperuser(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

// QueryInt returns the one integer that sql selects.
func (l Login) QueryInt(sql string) (n int, err error) {
	err = l.asSuperuser(func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, sql).Scan(&n)
	})
	return n, err
}

const (
	adminName = "testserver"

	clientBackends = ` FROM pg_stat_activity WHERE backend_type = 'client backend'
		AND datname = current_database() AND application_name <> '` + adminName + `'`
)

// Backends counts the sessions in the login's database.
func (l Login) Backends() (int, error) { return l.QueryInt("SELECT count(*)" + clientBackends) }

// KillBackends terminates the sessions in the login's database, waits until
// they have hung up, and returns how many there were.
func (l Login) KillBackends() (killed int, err error) {
	err = l.asSuperuser(func(ctx context.Context, conn *pgx.Conn) error {
		var pids []int32
		err := conn.QueryRow(ctx, "SELECT array_agg(pid) FILTER (WHERE pg_terminate_backend(pid))"+clientBackends).Scan(&pids)
		if err != nil {
			return err
		}
		killed = len(pids)
		return poll(ctx.Done(), func() error {
			// A backend leaves pg_stat_activity before it ends, and only its end closes its socket.
			if i := slices.IndexFunc(pids, isRunning); i >= 0 {
				return fmt.Errorf("the terminated backend %d is still there", pids[i])
			}
			return nil
		})
	})
	return killed, err
}

func isRunning(pid int32) bool {
	process, err := os.FindProcess(int(pid))
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // It only frees a descriptor.
	return process.Signal(syscall.Signal(0)) == nil
}

func (l Login) asSuperuser(use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	superuser := l.server.Login
	superuser.Database = l.Database
	conn, err := pgx.Connect(ctx, superuser.DSN("application_name="+adminName, "default_transaction_read_only=off"))
	if err == nil {
		defer conn.Close(ctx)
		err = use(ctx, conn)
	}
	if err != nil {
		return fmt.Errorf("testserver: %w", err)
	}
	return nil
}

// CreateRole creates an ordinary role that may have connLimit connections (-1
// for any number), and a database of the same name that it owns.
func (pg *Postgres) CreateRole(name string, connLimit int) (Login, error) {
	role := pgx.Identifier{name}.Sanitize()
	err := pg.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD %s CONNECTION LIMIT %d", role, quoteLiteral(Password), connLimit))
	if err != nil {
		return Login{}, err
	}
	return pg.createDatabase(name, name)
}

// CreateDatabase creates a database and returns the superuser's login to it.
func (pg *Postgres) CreateDatabase(name string) (Login, error) {
	return pg.createDatabase(name, pg.User)
}

// NewDatabase gives a test a database of its own on a shared server.
func (pg *Postgres) NewDatabase(tb testing.TB) Login {
	tb.Helper()
	login, err := pg.CreateDatabase("test_" + strings.ToLower(rand.Text()))
	if err != nil {
		tb.Fatal(err)
	}
	return login
}

func (pg *Postgres) createDatabase(name, owner string) (Login, error) {
	login := pg.Login
	login.User, login.Database = owner, name
	return login, pg.Exec(fmt.Sprintf("CREATE DATABASE %s OWNER %s", pgx.Identifier{name}.Sanitize(), pgx.Identifier{owner}.Sanitize()))
}
