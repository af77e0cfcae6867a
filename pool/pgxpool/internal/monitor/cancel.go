package monitor

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A server drops a cancel request that overtakes its query, so the request is
// repeated after pauses that double.
const firstResend = 25 * time.Millisecond

// A contextHandler is what pgconn calls when the context of a call ends.
type contextHandler struct {
	monitor *Monitor
	conn    *pgconn.PgConn
	// The original handler serves the dial, the pool's pings, a server that gave no
	// cancel key, and connections that were opened from a copy of this one's Config.
	original     ctxwatch.Handler
	usedOriginal bool
}

func (h *contextHandler) HandleCancel(ctx context.Context) {
	m := h.monitor
	h.usedOriginal = m.conn.Load() != h.conn || m.pinging.Load() || len(h.conn.SecretKey()) == 0
	if h.usedOriginal {
		h.original.HandleCancel(ctx)
	} else {
		m.cancel.interrupt(ctx)
	}
}

// HandleUnwatchAfterCancel runs before pgconn lets the next request out. It waits
// for the cancel requests to be spent, so that none can hit a later query.
func (h *contextHandler) HandleUnwatchAfterCancel() {
	if h.usedOriginal {
		h.original.HandleUnwatchAfterCancel()
	} else if spent := h.monitor.cancel.finish(); !spent {
		// pgconn is in mid-call and cannot be closed from here. Without its socket
		// the connection carries no further query, and Severed keeps it out of the pool.
		h.monitor.severed.Store(true)
		// If the reply never came, pgconn closes it anyway. The socket then shows when the backend ends.
		if !h.monitor.noReply.Load() {
			_ = pgfault.Socket(h.conn).Close()
		}
	}
}

// A canceller has the server stop a query whose context has ended, which leaves
// the connection fit for reuse.
//
// Whether a query is running cannot be told from what was written, because
// pgconn's ExecBatch writes past the codec. So the end of the context only
// interrupts the reader, and the reader starts the cancel requests if it is
// waiting for a reply.
type canceller struct {
	conn  *pgconn.PgConn
	grace time.Duration

	writing atomic.Bool // The codec is writing, so there may be no reader to interrupt.
	started atomic.Bool // A cancel request may have reached the server during this call.

	mu    sync.Mutex
	ended context.Context //nolint:containedctx // It is the call's, from interrupt to finish.
	stop  func() (spent bool)
}

// interrupt begins the cancellation of the call whose context is ended.
func (c *canceller) interrupt(ended context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = ended
	socket, now := c.conn.Conn(), time.Now()
	if c.writing.Load() || socket.SetWriteDeadline(now.Add(c.grace)) != nil || socket.SetReadDeadline(now) != nil {
		c.startLocked()
	}
}

// resume is for a read that timed out. If interrupt caused that, and the reader
// is waiting for a reply, resume starts the cancel requests and says to read on.
func (c *canceller) resume() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended == nil || c.started.Load() || callerOnlyListens() {
		return false
	}
	c.startLocked()
	return true
}

// callerOnlyListens says whether this goroutine is in one of the two methods of
// pgconn that read without having sent a request. They survive a timeout, and
// have no query to cancel. pgconn's hooks do not tell them from a batch.
func callerOnlyListens() bool {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		_, method, _ := strings.Cut(frame.Function, "/pgconn.(*PgConn).")
		if method == "WaitForNotification" || method == "ReceiveMessage" {
			return true
		}
	}
	return false
}

func (c *canceller) startLocked() {
	c.started.Store(true) // If this came after the first request, the guard could let its effect through.
	deadline := time.Now().Add(c.grace)
	_ = c.conn.Conn().SetDeadline(deadline) // It fails only on a closed socket.
	ctx, answered, spent := context.WithoutCancel(c.ended), make(chan struct{}), make(chan bool, 1)
	go func() { spent <- c.sendUntil(ctx, answered, deadline) }()
	c.stop = sync.OnceValue(func() bool {
		close(answered)
		return <-spent
	})
}

func (c *canceller) sendUntil(ctx context.Context, answered <-chan struct{}, deadline time.Time) (spent bool) {
	ctx, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	for pause := firstResend; ; pause *= 2 {
		// CancelRequest also returns nil when it gave up waiting for the server.
		if c.conn.CancelRequest(ctx) != nil || ctx.Err() != nil {
			// The connection is lost either way, so its caller need not wait for the reply.
			_ = c.conn.Conn().SetDeadline(time.Now())
			return false
		}
		select {
		case <-answered:
			return true
		case <-ctx.Done():
			return true
		case <-time.After(pause):
		}
	}
}

// stopSending says whether every cancel request is spent: the server has closed
// the request's socket, which it does after signalling the backend.
func (c *canceller) stopSending() (spent bool) {
	c.mu.Lock()
	stop := c.stop
	c.mu.Unlock()
	return stop == nil || stop()
}

// finish is stopSending at the end of the call. It readies c for the next one.
func (c *canceller) finish() (spent bool) {
	c.mu.Lock()
	c.ended = nil // No reader may start sending after the wait below.
	c.mu.Unlock()
	spent = c.stopSending()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop = nil
	c.started.Store(false)
	_ = c.conn.Conn().SetDeadline(time.Time{})
	return spent
}

// cause returns the error of the context that is being handled.
func (c *canceller) cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended == nil { // pgconn has abandoned a COPY, and left its reader behind.
		return context.Canceled
	}
	return c.ended.Err()
}

// WithContextError makes the server's "query canceled" also match the error of
// the context that caused it. Other errors are returned as they are.
func WithContextError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) || !pgfault.Canceled(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
