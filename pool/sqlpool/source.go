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

func (s source) Driver() driver.Driver          { return s.pool.connector.Driver() }
func (s source) Stats() pool.Stats              { return s.pool.Stats() }
func (s source) Follow(seen sqlhandle.Settings) { s.pool.follower.follow(seen) }

func (s source) TryBorrow(ctx context.Context) (*sqlhandle.Conn, error) {
	lease, err := s.pool.core.TryAcquire(ctx)
	return lend(ctx, lease, err, time.Time{})
}

func (s source) Borrow(ctx context.Context, dialedSince time.Time) (*sqlhandle.Conn, error) {
	lease, err := s.pool.core.Acquire(ctx)
	return lend(ctx, lease, err, dialedSince)
}

func lend(ctx context.Context, lease pool.Lease[*conn], err error, dialedSince time.Time) (*sqlhandle.Conn, error) {
	if err != nil {
		return nil, err
	}
	c := lease.Value()
	if !dialedSince.IsZero() && (c.dialed.Before(dialedSince) || c.used && c.dialed.Equal(dialedSince)) {
		replaced := false
		defer func() { // also if the driver panics
			if !replaced {
				lease.Destroy()
			}
		}()
		if err := c.redial(ctx); err != nil {
			return nil, err
		}
		replaced = true
	}
	c.lease, c.used = lease, true
	return c.Conn, nil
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
