package sqlhandle

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// A caller that waits in ResetSession holds its handle's lock. Stmt.Close and a
// Result's methods take the locks of handles that others have by then, so a
// borrower who calls one would wait for a waiter, who waits for that borrower's
// connection. This file ends such a deadlock: when borrowers have made no driver
// call for a while, the waiters leave their handles and wait on in Connect, where
// they hold no lock.

const (
	stallAfter = 100 * time.Millisecond
	// discardFor covers the retries of the callers that a stall has sent on.
	discardFor = time.Minute

	// A driver call adds both to stallWatch.calls as it begins, and takes callRunning off as it ends.
	callBegun   = 1 << 32
	callRunning = 1
)

var errStalled = errors.New("the pool has stalled")

type stallWatch struct {
	calls atomic.Int64
	// discarding has every handle closed after its loan. A caller that the DB itself
	// has queued then gets a new handle, and cannot be sent on until it runs out of tries.
	discarding atomic.Bool

	mu        sync.Mutex
	waiters   map[*handle]context.CancelCauseFunc
	timer     *time.Timer // runs while watching is set
	watching  bool
	lastCalls int64 // at the last look
	stalled   bool  // as of lastCalls
	resume    *time.Timer
}

func (h *handle) setInCall(inCall bool) {
	if h.inCall == inCall {
		return
	}
	if h.inCall = inCall; inCall {
		h.connector.stalls.calls.Add(callBegun + callRunning)
	} else {
		h.connector.stalls.calls.Add(-callRunning)
	}
}

// wait borrows a connection under the handle's lock, unless the pool stalls first.
func (h *handle) wait(ctx context.Context) (*Conn, error) {
	if !h.shared {
		return h.connector.Borrow(ctx, time.Time{})
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if !h.connector.watchWaiter(h, cancel) {
		return nil, errStalled
	}
	defer h.connector.stalls.forget(h)
	c, err := h.connector.Borrow(ctx, time.Time{})
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return nil, errStalled
	}
	return c, err
}

// watchWaiter says no if the last stall still lasts.
func (c *connector) watchWaiter(h *handle, cancel context.CancelCauseFunc) bool {
	w := &c.stalls
	w.mu.Lock()
	defer w.mu.Unlock()
	calls := w.calls.Load()
	if w.stalled && calls == w.lastCalls {
		return false
	}
	if w.timer == nil {
		w.waiters, w.timer = map[*handle]context.CancelCauseFunc{}, time.AfterFunc(stallAfter, c.lookForStall)
	}
	if !w.watching {
		w.watching, w.stalled, w.lastCalls = true, false, calls
		w.timer.Reset(stallAfter)
	}
	w.waiters[h] = cancel
	return true
}

func (w *stallWatch) forget(h *handle) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.waiters, h)
}

func (c *connector) lookForStall() {
	pool, dbLimit := c.Stats(), c.db.Stats().MaxOpenConnections
	w := &c.stalls
	w.mu.Lock()
	defer w.mu.Unlock()
	calls := w.calls.Load()
	// A pool with room will dial, and a borrower in a driver call is not waiting for a lock.
	w.stalled = len(w.waiters) > 0 && calls == w.lastCalls &&
		pool.ActiveConnections >= pool.MaxConnections && int(calls&(callBegun-1)) < pool.ActiveConnections
	w.lastCalls = calls
	if w.watching = len(w.waiters) > 0 && !w.stalled; w.watching {
		w.timer.Reset(stallAfter)
	}
	if !w.stalled {
		return
	}
	if dbLimit > 0 {
		w.discardHandles()
	}
	for _, cancel := range w.waiters {
		cancel(errStalled)
	}
}

func (w *stallWatch) discardHandles() {
	if w.resume != nil {
		w.resume.Stop()
	}
	w.discarding.Store(true)
	w.resume = time.AfterFunc(discardFor, func() { w.discarding.Store(false) })
}
