package sqlhandle

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A handle is what database/sql takes for a connection.
type handle struct {
	loan
	connector *connector
	created   time.Time

	borrowsLate bool  // it has yet to see a caller's context
	borrowErr   error // why ResetSession got no connection, for the next call to return
	closed      bool
	// shared says that database/sql has given out a Stmt or a Result that takes
	// this handle's lock, whoever has the handle by then.
	shared bool
	groups map[*group]struct{} // the statements of DB.Prepare that it has open
}

// A loan is what a handle knows of the connection that it has. It is zero between loans.
type loan struct {
	conn *Conn

	// The contexts of the last call and the last transaction. A connection that is
	// lost when either has ended says nothing about the server.
	ctx, txCtx context.Context
	tx         driver.Tx // nil unless BeginTx has begun one that has not ended
	err        error     // the driver's last

	inCall       bool
	skipped      bool // the last call returned ErrSkip, so database/sql prepares its statement for one use
	bad          bool // the driver has returned ErrBadConn
	excused      bool // a call has failed after its context ended, or the caller has had the driver to itself
	refusedWrite bool // PostgreSQL has, as it does after a failover

	rawTransaction
}

// borrow waits for a connection. Nobody else can be waiting for the lock of a new
// handle, so it may take as long as it likes.
func (h *handle) borrow(ctx context.Context) error {
	return h.beginLoan(h.connector.Borrow(ctx, h.connector.lastTrySince()))
}

func (h *handle) beginLoan(c *Conn, err error) error {
	if err != nil {
		return final(err)
	}
	h.conn, h.borrowsLate = c, false
	return h.resumeTransaction()
}

// ResetSession borrows a connection for the handle's next caller. ErrBadConn
// sends that caller on to another handle, and in the end to Connect. database/sql
// ignores any other error, so the caller's first call returns it.
func (h *handle) ResetSession(ctx context.Context) error {
	if h.closed {
		return driver.ErrBadConn
	}
	if h.conn != nil {
		return nil // a callback of Conn.Raw has called this
	}
	h.borrowsLate = false
	h.connector.settings.handleReused()
	c, err := h.connector.TryBorrow(ctx)
	if errors.Is(err, pool.ErrNoneIdle) {
		// DB.Conn has no first call in which to fail, so it waits in Connect. With
		// SetMaxOpenConns it might get three old handles in a row and never arrive there.
		if h.connector.usesConn.Load() && caller() == byDBConn && h.connector.db.Stats().MaxOpenConnections == 0 {
			return driver.ErrBadConn
		}
		if c, err = h.wait(ctx); errors.Is(err, errStalled) {
			return driver.ErrBadConn
		}
	}
	if h.borrowErr = h.beginLoan(c, err); h.borrowErr != nil && caller() == byDBConn {
		h.connector.usesConn.Store(true)
		return lastTryError{h.borrowErr}
	}
	return nil
}

// enter begins each call that reaches the driver.
func (h *handle) enter(ctx context.Context) (*Conn, error) {
	if h.conn == nil {
		switch {
		case h.closed:
			return nil, driver.ErrBadConn
		case !h.borrowsLate:
			return nil, cmp.Or(h.borrowErr, errNoLoan)
		}
		if err := h.borrow(ctx); err != nil {
			return nil, err
		}
	}
	h.ctx = ctx
	h.setInCall(true)
	return h.conn, nil
}

// leave ends each such call, and returns its error.
func (h *handle) leave(err error) error {
	h.setInCall(false)
	if h.skipped = errors.Is(err, driver.ErrSkip); err != nil && !h.skipped {
		h.err = err
		h.bad = h.bad || errors.Is(err, driver.ErrBadConn)
		h.excused = h.excused || h.ctx.Err() != nil
		h.refusedWrite = h.refusedWrite || pgfault.RefusedWrite(err)
		if explain := h.conn.Explain; explain != nil {
			return explain(h.ctx, err)
		}
	}
	return err
}

// Unwrap returns the driver's own connection, or nil if the handle has none and can get none.
func (h *handle) Unwrap() driver.Conn {
	c, err := h.enter(context.Background())
	if err != nil {
		return nil
	}
	h.setInCall(false)
	h.excused, h.unsure = true, true
	return c.Raw
}

// Unwrap returns the driver's connection if driverConn is a handle, and otherwise driverConn.
func Unwrap(driverConn any) any {
	if h, ok := driverConn.(*handle); ok {
		return h.Unwrap()
	}
	return driverConn
}

// IsValid ends the loan. The handle stays good even if its connection did not.
func (h *handle) IsValid() bool {
	h.endLoan(true)
	return !h.closed && !h.connector.stalls.discarding.Load()
}

// Close ends the handle. With a loan open, that is database/sql's verdict on an
// error of rows or of Conn.Raw, so neither needs a wrapper.
func (h *handle) Close() error {
	if h.closed {
		return nil
	}
	h.closed = true
	h.connector.settings.handles.Add(-1)
	if h.conn == nil {
		h.connector.handleClosed(time.Since(h.created))
	}
	h.endLoan(false)
	return nil
}

func (h *handle) endLoan(valid bool) {
	h.borrowErr = nil
	c := h.conn
	if c == nil {
		return
	}
	var end Ending
	defer func() { // also if the driver panics
		h.setInCall(false)
		if !end.Reuse {
			h.dropTransaction()
		}
		h.loan = loan{}
		h.connector.stalls.loans.Add(1)
		c.Owner.End(end)
	}()
	c.statements.endLoan(h.connector.MaxStatements)
	broken := h.bad || c.lost()
	if valid && !broken {
		end = Ending{Reuse: !h.connector.settings.keepsNothing.Load() && h.settleTransaction(), RefusedWrite: h.refusedWrite}
	} else if broken && h.serverAtFault() {
		end.Fault = cmp.Or(h.err, errLost)
	}
	if h.bad && end.Fault != nil {
		now := time.Now()
		h.connector.lastBadConn.Store(&now)
	}
}

// serverAtFault says whether the loss of the connection should count towards the breaker.
func (l *loan) serverAtFault() bool {
	if l.excused || ended(l.ctx) || ended(l.txCtx) {
		return false
	}
	return l.conn.PG == nil || l.bad || l.err == nil || pgfault.Broken(l.err)
}

func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }
