package sqlhandle

import (
	"context"
	"database/sql/driver"
	"errors"
	"runtime"
)

// This file serves the callers that SetMaxOpenConns has queued inside database/sql.
//
// The DB's opener goroutine would call Connect for them, with a context of its own, and no
// ResetSession would follow. A caller could then run as the tenant of the last borrower.
// So the opener is replaced. Its stand-in takes a spare handle, which has no loan, from the
// DB and puts it back. The DB passes it to a queued caller as a used connection, and so calls
// ResetSession with that caller's context. The loan begins there.

// replaceOpener has the opener make the DB's first call of Connect, which leads to serveQueue.
func (db *DB) replaceOpener() {
	db.openerArrived = make(chan struct{})
	db.private.opener <- struct{}{}
	<-db.openerArrived
}

// serveQueue does the opener's work on its goroutine, and ends that goroutine with the DB.
func (db *DB) serveQueue(ctx context.Context) {
	db.servesQueue = true
	close(db.openerArrived)
	for {
		select {
		case <-db.private.opener:
		case <-ctx.Done():
			runtime.Goexit()
		}
		for range db.private.takeOrders() {
			db.passSpare()
			// The DB orders for all who are still queued, so a new order replaces the rest of this one.
			if len(db.private.opener) > 0 {
				break
			}
		}
	}
}

// passSpare gives a spare handle to a queued caller. It does nothing if another
// caller has taken the room, since the DB orders again when that one has finished.
func (db *DB) passSpare() {
	conn, err := db.SQL.Conn(&spareContext{Context: context.Background()})
	if err == nil {
		_ = conn.Close() // It fails only if repeated.
	}
}

func isForSpare(ctx context.Context) bool {
	_, ok := ctx.(*spareContext)
	return ok
}

// A resettable is a handle with a ResetSession method. database/sql keeps the connection of
// a cancelled transaction only if there is one, so a handle has it only where it is needed.
type resettable struct{ *handle }

// ResetSession begins the loan of a spare.
func (h resettable) ResetSession(ctx context.Context) error {
	if !h.spare || isForSpare(ctx) {
		return nil
	}
	h.spare = false
	switch err := h.beginLoan(ctx); {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		return driver.ErrBadConn // The DB's next try returns the context's error as it is.
	default:
		return &resetError{cause: err}
	}
}
