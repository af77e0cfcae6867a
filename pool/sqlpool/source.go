package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
)

// A source is the pool as its DB's handles see it.
type source struct{ pool *Pool }

func (s source) Driver() driver.Driver { return s.pool.connector.Driver() }
func (s source) Limit() int            { return s.pool.Stats().MaxConnections }

func (s source) Borrow(ctx context.Context) (*sqlhandle.Conn, error) {
	for {
		lease, err := s.pool.core.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		c := lease.Value()
		if !c.tooOld {
			c.lease, c.used = lease, true
			return c.Conn, nil
		}
		s.pool.follower.closeExpired()
		lease.Destroy()
	}
}

// Close closes the pool. Like a plain DB, it waits for the idle connections but not for the borrowed ones.
func (s source) Close() error {
	const step = 5 * time.Millisecond
	s.pool.follower.stop()
	s.pool.recovery.Stop()
	for i := time.Duration(0); i < closeTimeout && !s.pool.drained.Load(); i += step {
		ctx, cancel := context.WithTimeout(context.Background(), step)
		err := s.pool.core.Shutdown(ctx)
		cancel()
		if left := (*pool.ShutdownError)(nil); !errors.As(err, &left) || left.Pending == 0 {
			break
		}
	}
	return closeConnector(s.pool.connector)
}

func closeConnector(connector driver.Connector) error {
	if closer, ok := connector.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
