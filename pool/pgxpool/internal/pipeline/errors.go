package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrResultTooLarge is for a result above MaxResult.
var ErrResultTooLarge = fmt.Errorf("pgxpool: the statement ran, but a pipelined result may have at most %d MiB", MaxResult>>20)

var (
	errInTransaction = errors.New("pgxpool: a shared connection was found inside a transaction, and was closed")
	errPanic         = errors.New("a panic stopped the connection's reader")
	errOutOfStep     = errors.New("the server's replies do not match the requests")
)

// A cutShortError is for a call that ended without the server's answer. It alone says
// whether a retry is safe: its cause may be about another statement.
type cutShortError struct {
	message string
	cause   error
	written bool
}

func (e *cutShortError) Error() string     { return e.message }
func (e *cutShortError) Unwrap() error     { return e.cause }
func (e *cutShortError) SafeToRetry() bool { return !e.written }

// interrupted is the error of a call whose context has ended.
func (c *Call) interrupted(ctxErr error) error {
	switch {
	case c.conn != nil && errors.Is(ctxErr, context.DeadlineExceeded):
		return &cutShortError{"timeout: " + ctxErr.Error(), c.conn.timeout, c.written}
	case c.written:
		return ctxErr
	}
	return &cutShortError{ctxErr.Error(), ctxErr, false}
}

// lost is the error of a call whose connection failed at an earlier statement. The
// server's error for that one is hidden, or the caller would take it for its own
// and conclude that its statement did not run.
func (c *Call) lost(cause error) error {
	if pgErr := (*pgconn.PgError)(nil); errors.As(cause, &pgErr) {
		cause = fmt.Errorf("%w after SQLSTATE %s", pgconn.ErrConnClosed, pgErr.Code)
	}
	return &cutShortError{"pgxpool: a shared connection failed before the statement's result: " + cause.Error(), cause, c.written}
}

// timeoutError returns an error that [pgconn.Timeout] recognises, which only pgconn can make. It sends nothing.
func timeoutError(pg *pgconn.PgConn) error {
	expired, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	return pg.StartPipeline(expired).Close()
}
