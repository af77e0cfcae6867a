package sqlpool

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A lease is one loan of a connection, which database/sql takes for the
// connection itself. It is never reused, so one that has ended stays harmless.
//
// When database/sql has finished with a connection it calls IsValid, unless it
// has seen ErrBadConn. Told no, it closes the statements that it had there, and
// then the connection. So a Close without IsValid is its verdict on every error
// of rows, transactions and Conn.Raw, and none of those needs a wrapper.
type lease struct {
	conn atomic.Pointer[conn] // nil once the lease has ended
	loan pool.Lease[*conn]

	// The contexts of the last call and the last transaction. A connection that is
	// lost when either has ended says nothing about the server.
	ctx, txCtx context.Context
	err        error // the driver's last

	unclaimed     bool // perhaps no caller has got it: see Connect
	returned      bool // database/sql has called IsValid
	bad           bool // the driver has returned ErrBadConn
	excused       bool // a call has failed after its context ended, or the caller has had the driver to itself
	refusedWrite  bool // PostgreSQL has, as it does after a failover
	inTransaction bool // a statement's text began one that none has ended

	first stmt // spares the usual lease a second allocation
}

func newLease(loan pool.Lease[*conn]) *lease {
	l, c := &lease{loan: loan}, loan.Value()
	c.loans++
	l.conn.Store(c)
	return l
}

// Unwrap returns the driver's own connection, given the argument of a
// [database/sql.Conn.Raw] callback. It is valid until the callback returns.
//
// Anything else is returned as it is, so the same code works without sqlpool.
// The result is nil if the Conn has been closed.
func Unwrap(driverConn any) any {
	faced, ok := driverConn.(interface{ base() *lease })
	if !ok {
		return driverConn
	}
	l := faced.base()
	c, err := l.use(context.Background())
	if err != nil {
		return nil
	}
	l.excused = true
	return c.raw
}

func (l *lease) base() *lease { return l }

// use begins each call that reaches the driver.
func (l *lease) use(ctx context.Context) (*conn, error) {
	c := l.conn.Load()
	if c == nil {
		return nil, errLeaseEnded
	}
	l.ctx, l.unclaimed = ctx, false
	return c, nil
}

// note ends each such call, and returns its error as it is.
func (l *lease) note(err error) error {
	if err != nil && !errors.Is(err, driver.ErrSkip) {
		l.err = err
		l.bad = l.bad || errors.Is(err, driver.ErrBadConn)
		l.excused = l.excused || l.ctx.Err() != nil
	}
	return err
}

// ran is note for a call that ran query.
func (l *lease) ran(c *conn, query string, err error) error {
	if errors.Is(err, driver.ErrSkip) {
		return err
	}
	if err != nil && !routine(err) {
		// Also for a query that was not prepared: pgx runs the statement that has its text.
		c.statements.invalidate(query)
	}
	if c.pg == nil {
		l.follow(c, query, err == nil)
	} else if err != nil && pgfault.RefusedWrite(err) {
		l.refusedWrite = true
	}
	return l.note(err)
}

// IsValid is always false, so that database/sql keeps no lease.
func (l *lease) IsValid() bool {
	l.returned = true
	return false
}

// Close ends the lease. It must not wait: database/sql may hold its lock.
func (l *lease) Close() error {
	c := l.conn.Swap(nil)
	if c == nil {
		return nil
	}
	defer l.loan.Destroy() // unless it has ended otherwise; also if the driver panics
	c.dropOpenStatements()
	switch {
	case l.bad || c.lost():
		if l.serverAtFault(c) {
			l.loan.Fail(cmp.Or(l.err, errLost))
		}
	case (l.returned || l.unclaimed) && l.leftClean(c):
		if l.refusedWrite {
			l.followFailover(c)
		}
		l.loan.Release()
	}
	// A sql.Stmt refers to its last few leases for as long as it lives.
	l.ctx, l.txCtx, l.err = nil, nil, nil
	return nil
}

// serverAtFault says whether the loss of the connection should count towards the breaker.
func (l *lease) serverAtFault(c *conn) bool {
	if l.excused || ended(l.ctx) || ended(l.txCtx) {
		return false
	}
	return c.pg == nil || l.bad || l.err == nil || pgfault.Broken(l.err)
}

func ended(ctx context.Context) bool { return ctx != nil && ctx.Err() != nil }

// leftClean says whether the session is as the next borrower expects it.
func (l *lease) leftClean(c *conn) bool {
	if c.pg == nil {
		return !l.inTransaction
	}
	return c.pg.TxStatus() == 'I' && !c.pg.IsBusy()
}
