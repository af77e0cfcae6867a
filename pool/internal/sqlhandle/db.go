package sqlhandle

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A Source is a pool as the handles see it.
type Source interface {
	// Borrow waits for a connection that is ready for the caller of ctx. Unless
	// dialedSince is zero, it should be one that was dialled since then.
	Borrow(ctx context.Context, dialedSince time.Time) (*Conn, error)
	// TryBorrow is Borrow without the wait. It fails with [pool.ErrNoneIdle] instead.
	TryBorrow(ctx context.Context) (*Conn, error)
	// Follow applies what has been learnt of the DB's own pool settings.
	Follow(Settings)
	Stats() pool.Stats
	Driver() driver.Driver
	// Close is called once, by DB.Close.
	Close() error
}

// Options says how a DB treats its source's connections.
type Options struct {
	// MaxStatements is how many of the DB's statements a connection keeps prepared between loans.
	MaxStatements int
	// Shared says that the connections have other users too, and so are kept after SetMaxIdleConns(0).
	Shared bool
}

// After a driver's ErrBadConn, new handles get new connections for this long.
// database/sql makes its last try on a new handle, and at once.
const retryWindow = time.Second

// A connector makes the handles of one DB, and holds what they share.
type connector struct {
	Source
	Options
	db *sql.DB

	lastBadConn atomic.Pointer[time.Time]
	// usesConn says that the program has been seen to call DB.Conn. The waiters of
	// one that does not are spared a reading of the stack.
	usesConn        atomic.Bool
	lostTransaction atomic.Bool // a connection was closed while it carried a raw transaction
	statements      registry
	settings        settingsWatch
	stalls          stallWatch
}

// Open returns a DB on the connections of source.
func Open(source Source, options Options) *sql.DB {
	c := &connector{Source: source, Options: options}
	c.db = sql.OpenDB(c)
	c.db.SetMaxIdleConns(idleHandles)
	return c.db
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	// The DB's own goroutine connects for callers that SetMaxOpenConns has queued.
	// It has none of their contexts, and may find that they have all left.
	mayBeBackground := c.followSettings().WaitCount > 0 && ctx.Done() != nil
	h, m := &handle{connector: c}, byOther
	if mayBeBackground || !c.usesConn.Load() {
		m = caller()
	}
	if m == byDBConn {
		c.usesConn.Store(true)
	}
	if mayBeBackground && m == byBackground {
		h.borrowsLate = true
	} else if err := h.borrow(ctx); err != nil {
		return nil, err
	}
	h.created = time.Now()
	c.settings.handles.Add(1)
	return h, nil
}

// lastTrySince returns the time of an ErrBadConn that may be being retried, or zero.
func (c *connector) lastTrySince() time.Time {
	if at := c.lastBadConn.Load(); at != nil && time.Since(*at) < retryWindow {
		return *at
	}
	return time.Time{}
}
