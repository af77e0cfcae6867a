package sqlhandle

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A handle is what database/sql takes for a connection.
type handle struct {
	loan
	db    *DB
	spare bool // its loan has yet to begin: see queue.go
}

// A loan is what a handle knows of its connection. It is zero before and after.
type loan struct {
	conn    *Conn
	askedAt int64 // when the borrower asked for it, by the registry's clock

	// The contexts of the last call and the last transaction. A connection that is
	// lost when either has ended says nothing about the server.
	ctx, txCtx context.Context
	tx         driver.Tx // nil unless BeginTx has begun one that has not ended
	err        error     // the driver's last

	skipped      bool // the last call returned ErrSkip, so database/sql prepares its statement for one use
	bad          bool // the driver has returned ErrBadConn
	spoiled      bool // the connection is not to be lent again, though it is not broken
	distrusted   bool // nor is it to be used again in this loan
	excused      bool // a call has failed after its context ended, or the caller has had the driver to itself
	refusedWrite bool // PostgreSQL has refused a write, as it does after a failover
	pinned       bool // the borrower is known to be a sql.Conn or a sql.Tx
}

func (h *handle) beginLoan(ctx context.Context) error {
	h.db.followSettings()
	h.askedAt = h.db.statements.clock.Load()
	c, err := h.db.source.Borrow(ctx)
	if err != nil {
		return final(err)
	}
	h.conn = c
	// The program's next statement would otherwise be committed by itself.
	if h.db.lostTransaction.Load() && h.db.lostTransaction.Swap(false) {
		h.endLoan(true)
		return errLostTransaction
	}
	return nil
}

// enter begins each call that reaches the driver.
func (h *handle) enter(ctx context.Context) (*Conn, error) {
	if h.conn == nil {
		return nil, errNoLoan
	}
	if h.distrusted {
		return nil, errDistrusted
	}
	h.ctx = ctx
	return h.conn, nil
}

// enterStatement is enter for a call that the settings of its context apply to.
func (h *handle) enterStatement(ctx context.Context) (*Conn, error) {
	c, err := h.enter(ctx)
	if err == nil && c.refusesLocal && local.From(ctx) != nil {
		return nil, errLocal
	}
	return c, err
}

// leave ends each such call, and returns its error.
func (h *handle) leave(err error) error {
	h.skipped = errors.Is(err, driver.ErrSkip)
	if err == nil || h.skipped {
		return err
	}
	h.err = err
	h.bad = h.bad || errors.Is(err, driver.ErrBadConn)
	h.excused = h.excused || h.ctx.Err() != nil
	h.refusedWrite = h.refusedWrite || pgfault.RefusedWrite(err)
	if h.conn.Explain != nil {
		return h.conn.Explain(h.ctx, err)
	}
	return err
}

// Unwrap returns the driver's own connection, or nil if the loan has ended.
func (h *handle) Unwrap() driver.Conn {
	if h.conn == nil {
		return nil
	}
	h.excused, h.pinned = true, true
	return h.conn.Raw
}

// Unwrap returns the driver's connection if driverConn is a handle, and otherwise driverConn.
func Unwrap(driverConn any) any {
	switch h := driverConn.(type) {
	case *handle:
		return h.Unwrap()
	case resettable:
		return h.Unwrap()
	}
	return driverConn
}

// IsValid ends the loan, and with it the handle. Only a spare is still of use.
func (h *handle) IsValid() bool {
	if h.conn == nil {
		return h.spare
	}
	h.db.followSettings()
	h.keepNewStatement()
	h.endLoan(true)
	return false
}

// Close ends a loan that database/sql has given up on. That is its verdict on an
// error of rows or of Conn.Raw too, so neither needs a wrapper.
func (h *handle) Close() error {
	if h.conn != nil {
		h.endLoan(false)
	}
	return nil
}

func (h *handle) endLoan(valid bool) {
	c := h.conn
	var end Ending
	defer func() { // also if the driver panics
		if !end.Reuse {
			c.dropTransaction()
		}
		h.loan = loan{}
		c.Owner.End(end)
	}()
	c.statements.endLoan(h.db.options.MaxStatements)
	broken := h.bad || c.lost()
	switch {
	case valid && !broken:
		end = Ending{Reuse: h.settleTransaction(), RefusedWrite: h.refusedWrite}
	case broken && h.serverAtFault():
		end.Fault = cmp.Or(h.err, errLost)
		if h.bad && !h.pinned {
			end.Retried = h.ctx
		}
	}
}

// serverAtFault says whether the loss of the connection should count towards the breaker.
func (l *loan) serverAtFault() bool {
	if l.excused || ended(l.ctx) || ended(l.txCtx) {
		return false
	}
	if l.conn.PG == nil || l.bad {
		return true
	}
	return l.err == nil || pgfault.Broken(l.err)
}

func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }
