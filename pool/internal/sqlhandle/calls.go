package sqlhandle

import (
	"context"
	"database/sql/driver"
)

// This file passes calls on to the driver. Results, and rows but for checkedRows, reach the caller as
// the driver made them, so they keep every optional interface, also those of Go releases to come.

func (h *handle) Ping(ctx context.Context) error {
	c, err := h.enter(ctx)
	if err != nil {
		return err
	}
	return h.leave(c.Ping(ctx))
}

// CheckNamedValue lets every argument through: see convertArguments.
func (*handle) CheckNamedValue(*driver.NamedValue) error { return nil }

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c, err := h.enterStatement(ctx)
	if err != nil {
		return nil, err
	}
	result, err := execDirectly(ctx, c.via, query, args)
	return result, h.leaveStatement(query, err)
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c, err := h.enterStatement(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := queryDirectly(ctx, c.via, query, args)
	return h.leaveQuery(query, rows, err)
}

// leaveStatement is leave for a call that has run query.
func (h *handle) leaveStatement(query string, err error) error {
	err = h.leave(err)
	if err == nil {
		return h.checkTransaction()
	}
	if !h.skipped {
		h.refreshStatus(query)
		_ = h.checkTransaction() // The statement's own error comes first.
	}
	return err
}

func (h *handle) leaveQuery(query string, rows driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, h.leaveStatement(query, err)
	}
	if h.tx == nil && h.conn.status.needsCheckedRows(query) {
		rows = h.checkRows(query, rows)
		if len(rows.Columns()) > 0 {
			return rows, h.leave(nil) // A later statement of query may end the transaction.
		}
	}
	if err := h.leaveStatement(query, nil); err != nil {
		_ = rows.Close() // The connection is closed next.
		return nil, err
	}
	return rows, nil
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c, err := h.enterStatement(ctx)
	if err != nil {
		return nil, err
	}
	h.txCtx = ctx
	tx, err := begin(ctx, c.via, opts)
	if err != nil {
		return nil, h.leave(err)
	}
	h.tx, h.pinned = tx, true
	return transaction{h}, h.leave(nil)
}

// A transaction is the driver.Tx of a handle. As one pointer, it needs no allocation.
type transaction struct{ handle *handle }

func (t transaction) Commit() error { return t.end(driver.Tx.Commit) }

func (t transaction) Rollback() error {
	// Once a context has rolled a transaction back, database/sql trusts the connection
	// of some drivers only. But it trusts any handle that was a spare.
	h := t.handle
	if ended(h.txCtx) && !h.conn.keepsOnRollback && servedType() != "Tx" {
		h.spoiled, h.distrusted = true, true
	}
	return t.end(driver.Tx.Rollback)
}

func (t transaction) end(how func(driver.Tx) error) error {
	h := t.handle
	tx := h.tx
	if tx == nil {
		return errNoLoan
	}
	h.tx, h.ctx = nil, h.txCtx
	return h.leave(how(tx))
}
