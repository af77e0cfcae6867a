package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

var (
	errPanic     = errors.New("a panic stopped the connection's reader")
	errOutOfStep = errors.New("the server's replies do not match the requests")
	errCutCommit = errors.New("pgxpool: the statement has committed, but the server stopped waiting for its synchronous standby, which may not have it")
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

// checkCommit fails a commit whose wait for a standby was cut short, as by an operator's cancel.
// before is what the monitor had counted until the commit.
func (c *Conn) checkCommit(before int) error {
	if c.monitor.CutCommits() != before {
		return errCutCommit
	}
	return nil
}

// errOf returns the error of a statement, or else that of its call.
func (c *Call) errOf(s *statement) error { return c.explain(cmp.Or(s.err, c.err)) }

// explain makes the server's "query canceled" also match the error of the context, if that has ended.
func (c *Call) explain(err error) error { return monitor.WithContextError(c.ctx, err) }

// interrupted is the error of a call whose context has ended.
func (c *Call) interrupted(ctxErr error) error {
	switch {
	case c.first != nil && errors.Is(ctxErr, context.DeadlineExceeded):
		return &cutShortError{"timeout: " + ctxErr.Error(), c.first.timeout, c.written}
	case c.written:
		return ctxErr
	}
	return &cutShortError{ctxErr.Error(), ctxErr, false}
}

// lost is the error of a call whose connection failed at an earlier statement. The
// server's error for that one is hidden, or the caller would take it for its own
// and conclude that its statement did not run.
func lost(cause error) error {
	if code := sqlState(cause); code != "" {
		cause = fmt.Errorf("%w after SQLSTATE %s", pgconn.ErrConnClosed, code)
	}
	return &cutShortError{"pgxpool: a shared connection failed before the statement's result: " + cause.Error(), cause, true}
}

// timeoutError returns an error that [pgconn.Timeout] recognises, which only pgconn can make. It sends nothing.
func timeoutError(pg *pgconn.PgConn) error {
	expired, cancel := context.WithDeadline(context.Background(), time.Time{})
	defer cancel()
	return pg.StartPipeline(expired).Close()
}

// The SQLSTATEs that a chain acts on.
const (
	invalidValue     = "22023"
	unknownStatement = "26000"
	lockNotAvailable = "55P03"
	queryCanceled    = "57014"
)

// sqlState returns the code of a server's error, or "".
func sqlState(err error) string {
	var pgErr *pgconn.PgError
	if errors.As(err, &pgErr) {
		return pgErr.Code
	}
	return ""
}

// gaveUpWaiting reports whether the server ended a statement that was slow or blocked.
func gaveUpWaiting(err error) bool {
	code := sqlState(err)
	return code == queryCanceled || code == lockNotAvailable
}
