package sqlhandle

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

var (
	errNoLoan = errors.New("sqlpool: the connection has gone back to the pool")
	errLost   = errors.New("sqlpool: the driver lost a connection")
	// errDistrusted has database/sql close a sql.Conn, as it would have done by itself.
	errDistrusted = fmt.Errorf("%w: %w", sql.ErrConnDone, driver.ErrBadConn)

	errLocal = errors.New("sqlpool: the context has settings from pgxpool.WithLocal, which only a DB from pgxpool's OpenDB can apply")

	errRawTransaction = errors.New("sqlpool: the statement left a transaction open, or autocommit off, on a connection " +
		"that the next statement may not get, so that was rolled back: use BeginTx, or a sql.Conn")
	errLostTransaction = errors.New("sqlpool: a transaction that an earlier statement left open was lost with its connection, " +
		"and this call was not made: use BeginTx, or a sql.Conn")
)

// final keeps database/sql from retrying an error, as it would if a dial, a ping
// or what opened the breaker had left ErrBadConn in the chain.
func final(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return finalError{err}
	}
	return err
}

// A finalError matches all that its cause does, but for ErrBadConn.
type finalError struct{ cause error }

func (e finalError) Error() string      { return e.cause.Error() }
func (e finalError) As(target any) bool { return errors.As(e.cause, target) }

func (e finalError) Is(target error) bool {
	return !errors.Is(target, driver.ErrBadConn) && errors.Is(e.cause, target)
}
