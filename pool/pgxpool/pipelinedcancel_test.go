package pgxpool_test

import (
	"context"
	"testing"
)

// A cancel request stops one statement, and the server goes on to the next. If that waits for the
// same lock, its backend outlives the connection, and every further batch leaves another behind.
func TestPipelinedAbandonedBatchLeavesNoBackendWaiting(t *testing.T) {
	for _, keep := range []string{"off", "on"} {
		t.Run("keep_on_cancel="+keep, func(t *testing.T) {
			p := newPipe(t, "pool_keep_on_cancel="+keep)
			p.lock()
			for range 3 {
				ctx, cancel := context.WithCancel(t.Context())
				calls := make([]func(), 20)
				for i := range calls {
					calls[i] = p.exec(ctx, new(error), lockSQL)
				}
				release, wait := p.line(calls...)
				release()
				p.awaitLockWaiters(1)
				cancel()
				wait()
				p.echo(1)()
				p.awaitLockWaiters(0)
			}
		})
	}
}

// A busy server is slow to take a cancel request, and is the one that can least afford backends that stay.
func TestPipelinedAbandonedBatchWaitsForASlowCancelRequest(t *testing.T) {
	p := newPipe(t, "")
	p.lock()
	ctx, cancel := context.WithCancel(t.Context())
	release, wait := p.line(p.exec(ctx, new(error), lockSQL), p.exec(ctx, new(error), lockSQL), p.exec(ctx, new(error), lockSQL))
	release()
	p.awaitLockWaiters(1)
	p.delay.Store(int64(1100 * ms))
	cancel()
	wait()
	p.echo(1)()
	p.awaitLockWaiters(0)
}
