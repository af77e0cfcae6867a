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
// connection. This file ends such a deadlock: when no loan has ended for a while,
// the waiters leave their handles and wait on in Connect, where they hold no lock.

const (
	stallAfter = 100 * time.Millisecond
	// discardFor covers the retries of the callers that a stall has sent on.
	discardFor = time.Minute
)

var errStalled = errors.New("the pool has stalled")

type stallWatch struct {
	inCall atomic.Int32 // borrowers that are in a driver call
	loans  atomic.Int64 // that have ended
	// discarding has every handle closed after its loan. A caller that the DB itself
	// has queued then gets a new handle, and cannot be sent on until it runs out of tries.
	discarding atomic.Bool

	mu        sync.Mutex
	waiters   map[*handle]context.CancelCauseFunc
	timer     *time.Timer // runs while watching is set
	watching  bool
	lastLoans int64 // at the last look
	stalled   bool  // as of lastLoans
	resume    *time.Timer
}

func (h *handle) setInCall(inCall bool) {
	if h.inCall == inCall {
		return
	}
	if h.inCall = inCall; inCall {
		h.connector.stalls.inCall.Add(1)
	} else {
		h.connector.stalls.inCall.Add(-1)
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
	loans := w.loans.Load()
	if w.stalled && loans == w.lastLoans {
		return false
	}
	if w.timer == nil {
		w.waiters, w.timer = map[*handle]context.CancelCauseFunc{}, time.AfterFunc(stallAfter, c.lookForStall)
	}
	if !w.watching {
		w.watching, w.stalled, w.lastLoans = true, false, loans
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
	loans := w.loans.Load()
	// A dial may yet serve a waiter, but room alone does not: a low priority may not use it, or
	// the server may be full. A borrower in a driver call is not waiting for a lock.
	needsRelease := pool.ActiveConnections >= pool.MaxConnections || pool.Opening == 0
	w.stalled = len(w.waiters) > 0 && loans == w.lastLoans && needsRelease && int(w.inCall.Load()) < pool.ActiveConnections
	w.lastLoans = loans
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
