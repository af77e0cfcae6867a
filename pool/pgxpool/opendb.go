package pgxpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// OpenDB returns a [sql.DB] on the pool's own connections, with its hooks, limit
// and breaker. It takes the place of [stdlib.OpenDBFromPool]. The DB holds no
// connection while it is idle, and closing it leaves the pool open.
//
// Connections expire as the pool's settings say, not the DB's. The argument of
// [sql.Conn.Raw] has a method Unwrap() driver.Conn, which returns a [*stdlib.Conn].
func (p *Pool) OpenDB() *sql.DB {
	options := sqlhandle.Options{MaxStatements: sqlhandle.NoBound, Shared: true}
	if p.config.AfterRelease != nil {
		options.MaxStatements = 0 // the hook may run DISCARD ALL
	}
	return sqlhandle.Open(sqlSource{p}, options)
}

// A sqlSource is the pool as the handles of a DB see it.
type sqlSource struct{ pool *Pool }

func (s sqlSource) Stats() pool.Stats       { return s.pool.Stats() }
func (sqlSource) Driver() driver.Driver     { return stdlib.GetDefaultDriver() }
func (sqlSource) Follow(sqlhandle.Settings) {}
func (sqlSource) Close() error              { return nil }

// Borrow takes a connection of any age. pgx says ErrBadConn only of one that is
// closed, and the pool then checks the others itself.
func (s sqlSource) Borrow(ctx context.Context, _ time.Time) (*sqlhandle.Conn, error) {
	c, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return c.session.sqlConn(), nil
}

func (s sqlSource) TryBorrow(ctx context.Context) (*sqlhandle.Conn, error) {
	if s.pool.acquireTracer != nil {
		return nil, pool.ErrNoneIdle // a tracer must see one acquire, so that is left to Borrow
	}
	lease, err := s.pool.core.TryAcquire(ctx)
	if err != nil {
		return nil, translateError(err)
	}
	if !tidy(ctx, lease) {
		return nil, pool.ErrNoneIdle
	}
	return newConn(lease).session.sqlConn(), nil
}

func (s *session) sqlConn() *sqlhandle.Conn {
	if s.sql == nil {
		s.sql = sqlhandle.NewConn(s.driverConn, s)
		if s.owner.keepOnCancel {
			s.sql.Explain = monitor.WithContextError
		}
	}
	return s.sql
}

// End ends a loan to a DB. The monitor has seen any fault for itself.
func (s *session) End(end sqlhandle.Ending) {
	s.discarded = !end.Reuse
	s.releaseSlow()
}

// tidy closes the statements of a DB that have ended since the last loan. pgx
// would go on using them for any query with the same text. If that fails, it ends
// the lease and returns false.
func tidy(ctx context.Context, lease pool.Lease[*session]) bool {
	c := lease.Value().sql
	if c == nil || !c.Untidy() || c.Interruptibly(ctx, c.Tidy) == nil {
		return true
	}
	lease.Destroy()
	return false
}

// acquireTidy goes on from an acquire of a connection that a DB has used.
func (p *Pool) acquireTidy(ctx context.Context, lease pool.Lease[*session]) (_ pool.Lease[*session], err error) {
	for err == nil && !tidy(ctx, lease) {
		lease, err = p.core.Acquire(ctx)
	}
	return lease, err
}
