package pgxpool

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// OpenDB returns a [sql.DB] on the pool's own connections, with its hooks, limit
// and breaker. It takes the place of [stdlib.OpenDBFromPool]. The DB holds no
// connection while it is idle, and closing it leaves the pool open.
//
// SetMaxOpenConns limits the DB's share of the connections. They expire as the pool's
// settings say, not the DB's. The argument of [sql.Conn.Raw] has a method
// Unwrap() driver.Conn, which returns a [*stdlib.Conn].
func (p *Pool) OpenDB() *sql.DB {
	// As under OpenDBFromPool, no statement outlives its loan. One that did would keep the types of a
	// schema that has changed, and pgx would use it for the pool's own queries with the same text.
	db, _ := sqlhandle.Open(sqlSource{p}, sqlhandle.Options{MaxStatements: 0}) // Each call of the DB returns the error.
	return db.SQL
}

// A sqlSource is the pool as the handles of a DB see it.
type sqlSource struct{ pool *Pool }

func (s sqlSource) Limit() int          { return s.pool.Stats().MaxConnections }
func (sqlSource) Driver() driver.Driver { return stdlib.GetDefaultDriver() }
func (sqlSource) Close() error          { return nil }

// Borrow takes a connection of any age, also for a retry. pgx says ErrBadConn only
// of one that is closed, and the pool then checks the others itself.
func (s sqlSource) Borrow(ctx context.Context) (*sqlhandle.Conn, error) {
	c, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return c.sqlConn(), nil
}

func (c *Conn) sqlConn() *sqlhandle.Conn {
	s := c.session
	s.localDriver = localDriver{s.driverConn, c}
	if s.sql == nil {
		s.sql = sqlhandle.NewConn(s.driverConn, s)
		s.sql.ApplyLocal(&s.localDriver)
		if s.owner.keepOnCancel {
			s.sql.Explain = monitor.WithContextError
		}
	}
	return s.sql
}

// End closes the statements of a loan to a DB, and ends it. The monitor has seen any fault for itself.
func (s *session) End(end sqlhandle.Ending) {
	s.discarded = true // in case a hook of the connection panics
	defer s.releaseSlow()
	s.discarded = !end.Reuse || s.sql.Untidy() && s.sql.Tidy() != nil
}
