package pipeline

import (
	"context"
	"time"
)

// A cancel request stops one statement, and the server then goes on to the next that it was
// sent. If those wait for a lock too, closing the connection would leave its backend behind,
// one for each batch, and their writes would run long after their callers had gone.
// See TestPipelinedAbandonedBatchLeavesNoBackendWaiting.

const (
	// A server drops a cancel request that arrives between two statements, so the request
	// is repeated after pauses that double.
	firstPause = 2 * time.Millisecond
	// A statement is given up on once a pause would be this long, as the earlier ones are together.
	// The time of the requests is not counted, or a busy server would be the one to keep the backends.
	cancelPatience = time.Second
	// A server that takes this long to answer one request is given up on too.
	requestTimeout = 5 * time.Second
)

// watch returns the context for a run. Once abandoned has ended, that context ends too, but
// only after the statements on the server have been cancelled. end must follow the run.
func (c *Conn) watch(abandoned context.Context) (ctx context.Context, end func()) {
	c.unanswered.Store(0)
	ctx, interrupt := context.WithCancel(context.Background())
	cancelled := make(chan bool, 1)
	stop := context.AfterFunc(abandoned, func() {
		several := c.unanswered.Load() > 1 // pgconn cancels a single one itself
		for more := several; more; {
			more = c.cancelOldest(ctx)
		}
		interrupt()
		cancelled <- several
	})
	return ctx, func() {
		if !stop() {
			interrupt()
			c.broken = <-cancelled || c.broken // a late request must not hit the next borrower
		}
	}
}

// cancelOldest reports whether the statement that the server is running has ended.
func (c *Conn) cancelOldest(ctx context.Context) bool {
	before := c.unanswered.Load()
	for pause := firstPause; before > 0 && pause < cancelPatience && c.requestCancel(ctx); pause *= 2 {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
		if c.unanswered.Load() < before {
			return true
		}
	}
	return false
}

// requestCancel reports whether the server answered a cancel request.
func (c *Conn) requestCancel(ctx context.Context) bool {
	ctx, stop := context.WithTimeout(ctx, requestTimeout)
	defer stop()
	// CancelRequest also returns nil when it gave up waiting for the server.
	return c.pg.CancelRequest(ctx) == nil && ctx.Err() == nil
}
