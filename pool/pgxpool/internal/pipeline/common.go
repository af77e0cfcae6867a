package pipeline

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
)

// A link may start for this long after its chain has reached the server, and each statement
// may then run for as long. So a chain that does not wait for a commit ends within twice that.
const limit = 50 * time.Millisecond

// Common is what the calls and connections of one pool have in common.
type Common struct {
	Load batch.Load
	// HasReaders is set before any call if the pool is a cluster's. No other prepares the readers' check.
	HasReaders bool
	// These count statements, as the fields of pool.Stats do.
	Shared, Lone, Overstayed atomic.Int64

	logger    func() *slog.Logger
	limit     time.Duration
	opening   *ownStatement
	roundTrip atomic.Int64 // the latest that a chain has measured
	stopped   atomic.Bool
	logged    loggedTexts
	outliers  outliers
	held      atomic.Int64 // bytes of results that callers have yet to close
	// Pools cannot share calls, since a member's channel belongs to the synctest bubble in which it was made.
	free sync.Pool
	// Calls need their scanners only briefly, so far fewer do.
	scanners sync.Pool
}

// NewCommon returns the state of a pool that logs to what logger returns.
func NewCommon(logger func() *slog.Logger) *Common {
	c := &Common{logger: logger, outliers: outliers{texts: xsync.NewMapOf[string, *outlier]()}}
	c.SetLimit(limit)
	return c
}

// SetLimit replaces the limit, before any call. Tests that count round trips need one that a busy machine does not reach.
func (c *Common) SetLimit(d time.Duration) {
	c.limit, c.opening = d, newOpening(d)
	// Replies come only at a chain's end, and a caller of higher priority waits for that end too.
	// So a chain is sized to stay well within the limit.
	c.Load.Budget = d / 3
	c.outliers.stalled, c.outliers.costly = d, c.Load.Budget/2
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
