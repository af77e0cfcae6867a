package sqlsuite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/contract"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A Database is an empty one that a single test has to itself, with the SQL
// that differs between servers.
type Database struct {
	// Addr is the server's host:port.
	Addr string
	// Connector reaches the database at addr, with the right password unless wrong is set.
	Connector func(addr string, wrong bool) driver.Connector
	// Kill ends every session in the database, and returns once they are gone.
	Kill func()
	// Sleeping counts the sessions in the database that are running Sleep.
	Sleeping func() int
	// Limit has the server refuse more than n connections.
	Limit func(n int)

	// Echo selects its one argument, an integer.
	Echo string
	// Sleep waits for as many seconds as its one argument.
	Sleep string
	// SessionID selects a number that no other session has.
	SessionID string
	// Prepared selects how many statements the session has prepared and not closed.
	Prepared string
}

// Run checks sqlpool, each clause on a new database from create.
func Run(t *testing.T, create func(*testing.T) Database) {
	t.Run("WatermarkContract", func(t *testing.T) {
		db := create(t)
		contract.Run(t, func(t *testing.T, s contract.Sizes) contract.Pool {
			p := open(t, db.Connector(db.Addr, false), sqlpool.Config{MaxConns: s.MaxConns, MaxCapacity: s.MaxCapacity, MinIdle: s.MinIdle})
			return contract.Pool{
				Watermarker: p,
				Close:       func() { must(t, p.Close()) },
				Acquire: func(ctx context.Context) (func(), error) {
					conn, err := p.DB().Conn(ctx)
					if err != nil && err.Error() == "sql: database is closed" {
						// A closed DB answers for itself, without asking the pool.
						err = pool.ErrClosed
					}
					return func() { must(t, conn.Close()) }, err
				},
			}
		})
	})
	for _, c := range append(useClauses(), faultClauses()...) {
		t.Run(c.name, func(t *testing.T) {
			r := &rig{T: t, Database: create(t)}
			r.proxy = faultproxy.New(t, r.Addr)
			r.pool = open(t, r.Connector(r.proxy.Addr(), false), c.config)
			r.db = r.pool.DB()
			c.check(r)
		})
	}
}

type clause struct {
	name   string
	config sqlpool.Config
	check  func(*rig)
}

// A rig is a pool that reaches its database through a proxy.
type rig struct {
	*testing.T
	Database
	proxy *faultproxy.Proxy
	pool  *sqlpool.Pool
	db    *sql.DB
}

// patience bounds what should take a moment, on however busy a machine.
const patience = 30 * time.Second

func open(t testing.TB, connector driver.Connector, cfg sqlpool.Config) *sqlpool.Pool {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	p, err := sqlpool.New(connector, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		must(t, p.Shutdown(ctx))
	})
	return p
}

// must may be called from any goroutine.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) exec(query string) {
	r.Helper()
	_, err := r.db.ExecContext(r.Context(), query)
	r.ok(err)
}

func (r *rig) number(query string) (n int) {
	r.Helper()
	r.ok(r.db.QueryRowContext(r.Context(), query).Scan(&n))
	return n
}

func (r *rig) prepare(query string) *sql.Stmt {
	r.Helper()
	stmt, err := r.db.PrepareContext(r.Context(), query)
	r.ok(err)
	r.Cleanup(func() { must(r.T, stmt.Close()) })
	return stmt
}

// fill leaves n connections idle, each used twice, since pgx pings before a second use.
func (r *rig) fill(n int) {
	r.Helper()
	for range 2 {
		conns := make([]*sql.Conn, n)
		for i := range conns {
			var err error
			conns[i], err = r.db.Conn(r.Context())
			r.ok(err)
		}
		for _, conn := range conns {
			r.ok(conn.Close())
		}
	}
}
