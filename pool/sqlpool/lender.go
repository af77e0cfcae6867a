package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A lender is the connector that database/sql sees. What it takes for a new
// connection is a lease.
type lender struct{ pool *Pool }

func (d lender) Driver() driver.Driver { return d.pool.source.Driver() }

func (d lender) Connect(ctx context.Context) (driver.Conn, error) {
	loan, err := d.pool.core.Acquire(ctx)
	if err != nil {
		return nil, final(err)
	}
	l := newLease(loan)
	// After SetMaxOpenConns, database/sql connects from a goroutine of its own for
	// whoever waits. If they have left by then, it puts the lease on its idle list
	// without asking IsValid, so that list must have no room. Only the context
	// hints at that goroutine: it can be cancelled, and has no deadline.
	if _, timed := ctx.Deadline(); !timed && ctx.Done() != nil {
		l.unclaimed = true
		d.pool.db.SetMaxIdleConns(0)
	}
	return l.faced(), nil
}

// Close is called once, by DB.Close.
func (d lender) Close() error {
	if !d.pool.drained.Load() {
		d.closeIdle()
	}
	if closer, ok := d.pool.source.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// closeIdle closes the pool and waits, as DB.Close always has, for the idle
// connections but not for the borrowed ones.
func (d lender) closeIdle() {
	const step = 5 * time.Millisecond
	for range closeTimeout / step {
		ctx, cancel := context.WithTimeout(context.Background(), step)
		err := d.pool.core.Shutdown(ctx)
		cancel()
		var left *pool.ShutdownError
		if !errors.As(err, &left) || left.Pending == 0 {
			return
		}
	}
}
