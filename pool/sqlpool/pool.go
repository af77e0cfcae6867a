package sqlpool

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A Pool holds a driver's connections on behalf of a [sql.DB]. It is measured
// and steered through the methods of [pool.Managed]. All its methods are safe
// for concurrent use.
type Pool struct {
	managed

	core      *pool.Pool[*conn]
	built     chan struct{} // closed once core is set, which may be after it has begun to dial
	db        *sql.DB
	source    driver.Connector
	cacheSize int
	trustFor  time.Duration // how long a connection may go unheard without a ping
	fastest   pgfault.FastestDial
	failover  pgfault.Failover
	drained   atomic.Bool // Shutdown has done all the waiting that it was allowed
}

// managed promotes the core's methods for operators, and none of its others.
type managed = pool.Managed

// New returns a pool of the connections that connector opens. It dials nothing
// but MinIdle, in the background. Its error names the field of cfg that is wrong.
func New(connector driver.Connector, cfg Config) (*Pool, error) {
	if connector == nil {
		return nil, errors.New("sqlpool: the connector is nil")
	}
	if cfg.StatementCacheSize < NoStatementCache {
		return nil, fmt.Errorf("sqlpool: StatementCacheSize is %d, and must not be negative, except for NoStatementCache",
			cfg.StatementCacheSize)
	}
	p := &Pool{
		source:    connector,
		built:     make(chan struct{}),
		cacheSize: max(0, cmp.Or(cfg.StatementCacheSize, defaultStatementCacheSize)),
		trustFor:  max(pingAfter, cfg.Heartbeat),
	}
	core := cfg.core()
	core.Dial, core.Classify = p.dial, classify
	core.Close, core.Socket = (*conn).close, func(c *conn) net.Conn { return c.socket }
	core.ShouldPing, core.Ping, core.Prepare = plan, check, ready

	var err error
	if p.core, err = pool.New(core); err != nil {
		return nil, err
	}
	close(p.built)
	p.managed = p.core
	p.db = sql.OpenDB(lender{p})
	p.db.SetMaxIdleConns(0)
	return p, nil
}

// DB returns the database handle, the same one each time. Its own pool settings
// are best left alone: only SetMaxOpenConns has any effect, and it puts a second
// queue, blind to deadlines, in front of the pool's.
//
// Closing it closes the pool too, but does not wait for borrowed connections.
func (p *Pool) DB() *sql.DB { return p.db }

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed. It closes the DB, and the connector
// if that is an [io.Closer], whose error it returns. It can be called again.
func (p *Pool) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is Close with a deadline. If ctx ends first the error is a
// [*pool.ShutdownError], and what is still out is closed when it comes back.
func (p *Pool) Shutdown(ctx context.Context) error {
	err := p.core.Shutdown(ctx)
	p.drained.Store(true)
	return errors.Join(err, p.db.Close())
}
