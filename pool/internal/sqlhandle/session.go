package sqlhandle

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"sync/atomic"
)

// This file finds out whether a session is inside a transaction. The driver's own
// record costs nothing, where there is one. Otherwise the server is asked.

// A dialect says how to find out.
type dialect uint8

const (
	untried  dialect = iota // ask with a savepoint, and see
	postgres                // lib/pq's record
	mysql                   // go-sql-driver/mysql's record
	sqlite                  // ask with a BEGIN
	mute                    // the server has no answer, so the statements' text must do
)

// The flags of a MySQL reply's status.
const mysqlInTransaction, mysqlAutocommit = 1, 2

const (
	pgNoTransaction      = "25P01"
	pgFailedTransaction  = "25P02"
	mysqlNoSuchSavepoint = 1305
)

type sessionState struct {
	dialect dialect
	status  reflect.Value
	// manual says that the session began with autocommit off. Every statement then
	// opens a transaction, and that is what its user has asked for.
	manual bool
	// carriedFor is set between the loans of a raw transaction, to the flag that reports its loss.
	carriedFor *atomic.Bool
}

func newSessionState(c driver.Conn) (s sessionState) {
	s.dialect, s.status = dialectOf(c)
	s.manual = s.dialect == mysql && s.status.Uint()&mysqlAutocommit == 0
	return s
}

func (s *sessionState) closed() {
	if s.carriedFor != nil {
		s.carriedFor.Store(true)
	}
}

// recordsTransaction says whether the driver's record shows a transaction, or autocommit switched off.
func (c *Conn) recordsTransaction() bool {
	switch s := &c.session; {
	case c.PG != nil:
		return c.PG.TxStatus() != 'I'
	case s.dialect == postgres:
		return s.status.Uint() != 'I'
	case s.dialect == mysql && !s.manual:
		return s.status.Uint()&(mysqlInTransaction|mysqlAutocommit) != mysqlAutocommit
	}
	return false
}

// askTransaction says whether a transaction is open, after a statement that may
// have opened one. failed says that the statement did, and byText what its text suggests.
func (c *Conn) askTransaction(ctx context.Context, failed, byText bool) (open bool, err error) {
	switch s := &c.session; {
	case c.PG != nil || s.dialect == postgres:
		return c.recordsTransaction(), nil
	case s.dialect == mysql:
		if failed {
			err = c.Ping(ctx) // an error comes without a status
		}
		return c.recordsTransaction() || s.status.Uint()&mysqlInTransaction != 0, err
	case s.dialect == sqlite:
		// It takes no time, and an interruption would look like an answer.
		ctx = context.WithoutCancel(ctx)
		if open = c.exec(ctx, "BEGIN") != nil; !open {
			err = c.exec(ctx, "COMMIT")
		}
		return open, err
	case s.dialect == untried:
		if open, err = c.askWithSavepoint(ctx); s.dialect == untried {
			return open, err
		}
		return c.askTransaction(ctx, failed, byText)
	}
	return byText, nil
}

// askWithSavepoint works on PostgreSQL and MySQL under any driver: outside a
// transaction the first refuses a savepoint, and the second forgets it. If the
// server turns out to be another, it sets the dialect instead.
func (c *Conn) askWithSavepoint(ctx context.Context) (open bool, err error) {
	const savepoint, release = "SAVEPOINT tidemark", "RELEASE SAVEPOINT tidemark"
	if err = c.exec(ctx, savepoint); err == nil {
		// SQLite takes a savepoint anywhere.
		if c.exec(ctx, "SELECT sqlite_version()") == nil {
			c.session.dialect = sqlite
			return false, c.exec(ctx, release)
		}
		if err = c.exec(ctx, "ROLLBACK TO "+savepoint); err == nil {
			err = c.exec(ctx, release)
		}
	}
	switch {
	case err == nil || sqlState(err) == pgFailedTransaction:
		return true, nil
	case sqlState(err) == pgNoTransaction || MySQLNumber(err) == mysqlNoSuchSavepoint:
		return false, nil
	case ctx.Err() != nil || errors.Is(err, driver.ErrBadConn) || c.lost():
		return false, err
	}
	c.session.dialect = mute
	return false, nil
}

// exec runs a statement of the pool's own.
func (c *Conn) exec(ctx context.Context, query string) error {
	if _, err := execDirectly(ctx, c.Raw, query, nil); !errors.Is(err, driver.ErrSkip) {
		return err
	}
	s, err := prepare(ctx, c.Raw, query)
	if err != nil {
		return err
	}
	_, err = execPrepared(ctx, s, nil)
	return errors.Join(err, s.Close())
}
