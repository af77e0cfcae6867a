package sqlpool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
)

// A Pool holds a driver's connections on behalf of a [sql.DB]. It implements
// [pool.Managed]. All its methods are safe for concurrent use.
type Pool struct {
	core      *pool.Pool[*conn]
	db        *sql.DB
	connector driver.Connector
	redactor  redactor
	trustFor  time.Duration // how long a connection may go unheard without a ping
	recovery  *pgfault.Recovery
	follower  follower
	retries   retries
	drained   atomic.Bool // Shutdown has done all the waiting that it was allowed
}

// New returns a pool of the connections that connector opens. It dials nothing
// but MinIdle, in the background. Its error names the field of cfg that is wrong.
// The pool logs dial errors, so one that quotes a password is wrapped in an error that hides it.
func New(connector driver.Connector, cfg Config) (*Pool, error) {
	return start(connector, redactor{}, cfg)
}

func start(connector driver.Connector, r redactor, cfg Config) (*Pool, error) {
	if connector == nil {
		return nil, errors.New("sqlpool: the connector is nil")
	}
	if cfg.StatementCacheSize < NoStatementCache {
		return nil, fmt.Errorf("sqlpool: StatementCacheSize is %d, and must not be negative, except for NoStatementCache",
			cfg.StatementCacheSize)
	}
	p := &Pool{connector: connector, redactor: r, recovery: pgfault.NewRecovery(), trustFor: max(pingAfter, cfg.Heartbeat)}
	p.recovery.ForDatabaseSQL = true
	cfg = cfg.fitted()
	core := cfg.core()
	core.Dial, core.Classify = p.dial, classify
	core.Close, core.Socket = (*conn).close, func(c *conn) net.Conn { return c.Socket }
	core.BackendPID = func(c *conn) uint32 { return c.backendPID.Load() }
	core.ShouldPing, core.Ping, core.Prepare = plan, check, ready

	p.follower.init(cfg)

	var err error
	p.core, err = pool.New(core)
	if err != nil {
		return nil, err
	}
	p.recovery.Attach(p.core.Driver(), p.core.Stats)
	db, err := sqlhandle.Open(source{p}, sqlhandle.Options{
		MaxStatements: max(0, cmp.Or(cfg.StatementCacheSize, math.MaxInt)),
		Follow:        p.follower.follow,
	})
	p.db = db.SQL
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.follower.attach(p.core, db)
	return p, nil
}

// DB returns the database handle, the same one each time. Its SetMaxOpenConns,
// SetConnMaxLifetime, SetConnMaxIdleTime and SetMaxIdleConns apply to the pool's
// connections: see docs/database-sql.md.
//
// Closing it closes the pool too, but does not wait for borrowed connections.
func (p *Pool) DB() *sql.DB { return p.db }

// Unwrap returns the driver's own connection, given the argument of a
// [database/sql.Conn.Raw] callback. It is valid until the callback returns.
//
// Anything else is returned as it is, so the same code works on a plain DB. The
// argument also has a method Unwrap() driver.Conn, which some drivers look for.
// The result is nil if the Conn has no connection.
func Unwrap(driverConn any) any { return sqlhandle.Unwrap(driverConn) }

// Reset closes every connection but leaves the pool open: idle ones now, the
// others when they come back. It is for a change that concerns them all, such
// as a failover or a new password.
func (p *Pool) Reset() { p.core.Reset() }

// Ready waits until the pool's minimum is open, or one connection if it has none: see [pool.Pool.Ready].
func (p *Pool) Ready(ctx context.Context) error { return p.core.Ready(ctx) }

// Inspector returns the means to see who holds the pool's connections, and why it is in trouble.
func (p *Pool) Inspector() *pool.Inspector { return p.core.Inspector() }

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed. It closes the DB, and the connector
// if that is an [io.Closer], whose error it returns. It can be called again.
func (p *Pool) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is Close with a deadline. If ctx ends first the error is a
// [*pool.ShutdownError], and what is still out is closed when it comes back.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.recovery.Stop()
	err := p.core.Shutdown(ctx)
	p.drained.Store(true)
	return errors.Join(err, p.db.Close())
}
