package pipeline

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
)

// Common is what the calls and connections of one pool have in common.
type Common struct {
	Load batch.Load
	// These count statements, as the fields of pool.Stats do.
	Shared, Lone, Overstayed atomic.Int64

	logger   func() *slog.Logger
	stopped  atomic.Bool
	outliers outliers
	held     atomic.Int64 // bytes of results that callers have yet to close
	// Pools cannot share calls, since a member's channel belongs to the synctest bubble in which it was made.
	free sync.Pool
	// Calls need their scanners only briefly, so far fewer do.
	scanners sync.Pool
}

// NewCommon returns the state of a pool that logs to what logger returns.
func NewCommon(logger func() *slog.Logger) *Common {
	return &Common{logger: logger, outliers: outliers{texts: xsync.NewMapOf[string, *outlier]()}}
}

// Stop ends all sharing, and logs the first reason that it is given.
func (c *Common) Stop(reason error) {
	if !c.stopped.Swap(true) {
		c.logger().Warn("statements are not pipelined", "reason", reason.Error())
	}
}

// Stopped reports whether Stop has been called.
func (c *Common) Stopped() bool { return c.stopped.Load() }

// full reports whether results take up all the memory that they may.
func (c *Common) full() bool { return c.held.Load() > maxHeld }
