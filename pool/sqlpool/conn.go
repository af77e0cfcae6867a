package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/internal/protect"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
)

// closeTimeout is how long a driver that does not return from Close keeps its place in the pool.
const closeTimeout = 2 * time.Second

// A conn is what the core lends: one of the driver's connections, with what the
// pool knows of it. It belongs to whoever has the lease.
type conn struct {
	*sqlhandle.Conn // nil after a redial that failed
	checks

	pool      *Pool
	lease     pool.Lease[*conn]
	used      bool // it has been lent
	era       pgfault.Era
	unwatched bool // the core watches the socket of a connection that this one replaced

	backendPID atomic.Uint32 // the core reads it during a loan, in which a redial may change it
}

func (p *Pool) dial(ctx context.Context) (*conn, error) {
	protect.Dial(ctx, protect.WhileItsCallersWait) // the driver keeps its timeouts to itself
	c := &conn{pool: p}
	if err := c.connect(ctx); err != nil {
		p.recovery.DialFailed()
		return nil, err
	}
	p.follower.opened()
	return c, nil
}

func (c *conn) connect(ctx context.Context) error {
	p, start := c.pool, time.Now()
	raw, err := p.connector.Connect(ctx)
	if err != nil {
		return p.redactor.hidePassword(err)
	}
	c.Conn, c.checks, c.used = sqlhandle.NewConn(raw, c), checks{dialed: time.Now()}, false
	c.resetter, _ = raw.(driver.SessionResetter)
	if pg, ok := c.PG.(interface{ PID() uint32 }); ok {
		c.backendPID.Store(pg.PID())
	}
	if c.PG != nil {
		c.era = p.recovery.Opened(c.PG)
		p.recovery.Dialed(c.dialed.Sub(start))
	}
	return nil
}

// redial puts a new connection in the place of a borrowed one. It is the plain DB's
// last resort: a connection that is dialled with the caller's own context, and is
// used whatever ResetSession thinks of it.
func (c *conn) redial(ctx context.Context) error {
	old := c.Conn
	c.Conn, c.unwatched = nil, old.Socket != nil // first, or the core would close it again after a panic
	_ = c.pool.closeConn(old)                    // it is gone either way
	if err := c.connect(ctx); err != nil {
		return err
	}
	if c.resetter != nil {
		_ = c.resetter.ResetSession(ctx) // the first call finds a connection that is really bad
	}
	return nil
}

// End ends a loan.
func (c *conn) End(end sqlhandle.Ending) {
	p := c.pool
	keep := end.Reuse && !c.unwatched && p.follower.keeps(c)
	if end.Retried != nil {
		p.retries.failed(end.Retried, p.core.Driver())
	}
	switch {
	case end.Fault != nil:
		c.lease.Fail(end.Fault)
	case end.RefusedWrite && c.PG != nil:
		p.recovery.AfterRefusedWrite(c.PG, c.era, c.lease, keep)
	case !keep:
		c.lease.Destroy()
	default:
		c.lease.Release()
	}
}

func (c *conn) close() error {
	if c.Conn == nil {
		return nil
	}
	return c.pool.closeConn(c.Conn)
}

func (p *Pool) closeConn(closing *sqlhandle.Conn) error {
	timeout, hung := closeTimeout, closing.Hung
	if closing.PG != nil && !hung {
		timeout += pgfault.DrainTime
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return closing.Interruptibly(ctx, func() error {
		// First, so that pgx spends no round trip on each statement.
		if closing.PG != nil && hung {
			pgfault.Close(closing.PG, 0)
		} else if closing.PG != nil {
			p.recovery.Close(closing.PG)
		}
		return closing.Close()
	})
}

// classify sorts a dial error.
func classify(err error) pool.DialFailure {
	if redacted := (redactedError{}); errors.As(err, &redacted) {
		return redacted.failure
	}
	switch sqlhandle.MySQLNumber(err) {
	case 0:
		return pgfault.Classify(err)
	case 1040, 1203, 1226: // too many connections: for the server, for any one user, for this user
		return pool.DialServerFull
	case 1044, 1045, 1049, 1698: // no right to the database, wrong password, no such database, no right to log in
		return pool.DialPermanent
	default:
		return pool.DialTransient
	}
}
