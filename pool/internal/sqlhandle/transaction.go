package sqlhandle

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

// This file keeps a transaction that a statement began, as opposed to BeginTx,
// from reaching a borrower who does not know of it, and from being dropped in silence.
//
//	begun through           what happens
//	a sql.Conn or a sql.Tx  it is rolled back if it is still open when the loan ends
//	the DB, limit of 1      it is carried from loan to loan, as the plain DB does
//	the DB, otherwise       it is rolled back, and the statement fails

// askTimeout bounds the question at the end of a loan, which has no caller's context.
const askTimeout = 5 * time.Second

// rawTransaction is the part of a loan that follows such transactions.
type rawTransaction struct {
	unsure  bool // a statement may have begun one since the session was last asked
	open    bool // the last answer
	byText  bool // the statements' text suggests that one is open
	pinned  bool // the borrower is a sql.Conn or a sql.Tx, and keeps the connection between calls
	carried bool // the next borrower is to find it open
}

// resumeTransaction begins a loan.
func (h *handle) resumeTransaction() error {
	s := &h.conn.session
	if s.carriedFor != nil {
		s.carriedFor, h.rawTransaction = nil, rawTransaction{unsure: true, byText: true, carried: true}
	}
	// The program's next statement would otherwise be committed by itself.
	if lost := &h.connector.lostTransaction; lost.Load() && lost.Swap(false) {
		h.endLoan(true)
		return errLostTransaction
	}
	return nil
}

// noteStatement comes before a statement runs.
func (h *handle) noteStatement(query string) {
	if h.byText || mayBeginTransaction(query) {
		h.unsure, h.byText = true, leavesTransactionOpen(query, h.byText)
	}
}

// needsCheck says whether the statement that has just run came through the DB,
// and may have begun a transaction.
func (h *handle) needsCheck() bool {
	if h.pinned || h.carried || !h.unsure && !h.conn.recordsTransaction() {
		return false
	}
	m := caller()
	h.pinned = m != byDBCall && m != byStmt
	return !h.pinned
}

// check decides on the transaction that such a statement has left open, if any.
// Its error is never ErrBadConn, since the statement has run.
func (h *handle) check(ctx context.Context) error {
	if h.bad || h.conn.lost() {
		return nil // its own error says so
	}
	switch open, err := h.inTransaction(ctx); {
	case err != nil:
		return fmt.Errorf("sqlpool: the statement ran, but may have left a transaction open, which is rolled back: %w", final(err))
	case !open:
		return nil
	}
	// pgx's driver discards a connection that is inside a transaction.
	h.connector.followSettings()
	if h.carried = h.conn.PG == nil && h.connector.Stats().MaxConnections == 1; h.carried {
		return nil
	}
	return errRawTransaction
}

func (h *handle) inTransaction(ctx context.Context) (open bool, err error) {
	if h.unsure {
		h.open, err = h.conn.askTransaction(ctx, h.err != nil, h.byText)
		h.unsure = err != nil
	}
	return h.open || h.conn.recordsTransaction(), err
}

// settleTransaction ends a loan, and says whether the connection can be lent again.
func (h *handle) settleTransaction() (reuse bool) {
	c, ctx := h.conn, context.Background()
	if h.unsure {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, askTimeout)
		defer cancel()
	}
	switch open, err := h.inTransaction(ctx); {
	case err != nil || h.tx != nil || c.PG != nil && c.PG.IsBusy():
		return false
	case !open:
		return true
	case h.carried:
		c.session.carriedFor = &h.connector.lostTransaction
		return true
	}
	// Closing undoes any kind of transaction, but SQLite's connection may be the database.
	return c.InProcess() && c.exec(context.Background(), "ROLLBACK") == nil
}

// dropTransaction ends a loan whose connection is to be closed. After ErrBadConn database/sql
// repeats the statement on another, where even a COMMIT would succeed.
func (h *handle) dropTransaction() {
	if h.carried && (h.byText || h.bad) {
		h.connector.lostTransaction.Store(true)
	}
}

func (h *handle) Begin() (driver.Tx, error) {
	return h.BeginTx(context.Background(), driver.TxOptions{})
}

func (h *handle) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c, err := h.enter(ctx)
	if err != nil {
		return nil, err
	}
	h.txCtx, h.pinned = ctx, true
	tx, err := begin(ctx, c.Raw, opts)
	if err = h.leave(err); err != nil {
		return nil, err
	}
	h.tx = tx
	return transaction{h}, nil
}

// A transaction is the driver.Tx of a handle. As one pointer, it needs no allocation.
type transaction struct{ handle *handle }

func (t transaction) Commit() error { return t.end(driver.Tx.Commit) }

func (t transaction) Rollback() error {
	h := t.handle
	discard := h.tx != nil && !h.conn.keepsOnRollback && h.txCtx.Err() != nil && caller() == byBackground
	err := t.end(driver.Tx.Rollback)
	if !discard {
		return err
	}
	// database/sql would not trust this driver's connection after a context has ended
	// its transaction. It trusts a handle, so it has to be told. But told so, it never
	// closes the transaction's copies of a Stmt, and that Stmt would stay open for ever.
	if len(h.groups) == 0 {
		return driver.ErrBadConn
	}
	h.bad, h.excused = true, true
	return err
}

func (t transaction) end(how func(driver.Tx) error) error {
	h := t.handle
	tx := h.tx
	if tx == nil {
		return errNoLoan
	}
	h.tx, h.ctx = nil, h.txCtx
	h.setInCall(true)
	err := how(tx)
	// SQLite keeps a transaction open whose commit found the file locked.
	h.unsure = h.unsure || err != nil && h.conn.InProcess() && !errors.Is(err, driver.ErrBadConn)
	return h.leave(err)
}
