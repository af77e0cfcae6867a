package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark-pool/tidemark/wm"
)

// The ways in which Acquire turns a caller away, for [errors.Is].
var (
	// ErrTimeout: the context's deadline or AcquireTimeout passed. The error also
	// matches [context.DeadlineExceeded], and wraps the last dial error, if any.
	ErrTimeout = errors.New("timed out waiting for a connection")
	// ErrQueueFull: MaxWaiters callers are waiting already.
	ErrQueueFull = errors.New("too many callers are waiting for a connection")
	// ErrCircuitOpen: the breaker is open, or half-open with its probes out. The
	// error wraps what opened it.
	ErrCircuitOpen = errors.New("circuit breaker is open")
	// ErrNoneIdle is returned as it is, by TryAcquire alone.
	ErrNoneIdle = errors.New("no connection is idle")
	// ErrClosed is [wm.ErrPoolClosed].
	ErrClosed = wm.ErrPoolClosed

	errDialFailed  = errors.New("dial failed")
	errDialsHang   = errors.New("dials get no answer")
	errAllRejected = errors.New("too many failed attempts acquiring connection: Ping or Prepare rejected every one")
)

// An Error is why Acquire gave no connection. Nothing was sent for the caller.
type Error struct {
	// Watermark holds the pool's figures at the time.
	Watermark wm.Watermark

	kind, cause error
}

func (e *Error) Error() string {
	text, w := "pool: "+e.kind.Error(), e.Watermark
	switch {
	case errors.Is(e.kind, errDialFailed):
		return e.cause.Error()
	case errors.Is(e.kind, ErrClosed):
		return e.kind.Error()
	case e.Timeout():
		text += ": " + context.DeadlineExceeded.Error()
	}
	text += fmt.Sprintf(" (active %d, idle %d, waiting %d, limit %d)",
		w.ActiveConnections, w.IdleConnections, w.WaitingRequests, w.MaxConnections)
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

// Is matches the kind of refusal.
func (e *Error) Is(target error) bool {
	return errors.Is(e.kind, target) || e.Timeout() && target == context.DeadlineExceeded
}

// As lets a timeout be found as a [net.Error], as the context's own error would
// be. Without this the search would stop at the last dial error, or find nothing.
func (e *Error) As(target any) bool {
	return e.Timeout() && errors.As(context.DeadlineExceeded, target)
}

// Unwrap returns the error of the dial or connection behind the refusal, if any.
func (e *Error) Unwrap() error { return e.cause }

// Timeout says whether the error is [ErrTimeout], for [os.IsTimeout] and the like.
func (e *Error) Timeout() bool { return errors.Is(e.kind, ErrTimeout) }

// SafeToRetry is always true. It is the method that pgconn.SafeToRetry looks for.
func (e *Error) SafeToRetry() bool { return true }

// A ShutdownError says what a pool still had when Shutdown ran out of time. It
// wraps the context's error.
type ShutdownError struct {
	// Out counts the connections that borrowers still hold.
	Out int
	// Pending counts those that were being opened, checked or closed.
	Pending int
	// Holders says where each loan was made, if LeakThreshold is set.
	Holders []string

	cause error
}

func (e *ShutdownError) Error() string {
	head := fmt.Sprintf("pool: shutdown: %v, with %d connections still in use and %d opening or closing", e.cause, e.Out, e.Pending)
	return strings.Join(append([]string{head}, e.Holders...), "\n")
}

// Unwrap returns the context's error.
func (e *ShutdownError) Unwrap() error { return e.cause }
