package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// A server drops a cancel request that overtakes its query, so it is repeated.
const firstResend = 25 * time.Millisecond

// A canceller answers the end of a query's context by having the server stop
// the query, which leaves the connection fit for reuse.
//
// pgconn calls HandleUnwatchAfterCancel before it lets the next request out.
// That waits until the server has closed the cancel request's socket, which it
// does after signalling the backend. So no cancel can hit a later query.
type canceller struct {
	monitor *Monitor
	conn    *pgconn.PgConn
	plain   ctxwatch.Handler // for when there is no query to stop

	answered chan struct{} // nil while plain is in charge
	settled  chan bool     // whether every request sent is known to be spent
}

func (c *canceller) HandleCancel(ctx context.Context) {
	m := c.monitor
	// Nothing is awaited in a wait for a notification. Should awaiting be wrong,
	// that costs a connection or some time, and never safety.
	if m.conn.Load() != c.conn || m.pinging.Load() || !m.awaiting.Load() {
		c.plain.HandleCancel(ctx)
		return
	}
	deadline := time.Now().Add(m.grace)
	_ = c.conn.Conn().SetDeadline(deadline) // fails only on a closed socket
	c.answered, c.settled = make(chan struct{}), make(chan bool, 1)
	go func() { c.settled <- c.cancelUntilAnswered(context.WithoutCancel(ctx), deadline) }()
}

func (c *canceller) cancelUntilAnswered(ctx context.Context, deadline time.Time) (spent bool) {
	ctx, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	for pause := firstResend; ; pause *= 2 {
		// CancelRequest also returns nil when it gave up waiting for the server.
		if c.conn.CancelRequest(ctx) != nil || ctx.Err() != nil {
			return false
		}
		select {
		case <-c.answered:
			return true
		case <-ctx.Done():
			return true
		case <-time.After(pause):
		}
	}
}

func (c *canceller) HandleUnwatchAfterCancel() {
	if c.answered == nil {
		c.plain.HandleUnwatchAfterCancel()
		return
	}
	close(c.answered)
	if !<-c.settled {
		// pgconn is in mid-call and cannot be closed from here. Without its socket
		// the connection carries no further query, and Severed keeps it out of the pool.
		c.monitor.severed = true
		_ = pgfault.Socket(c.conn).Close()
	}
	c.answered = nil
	_ = c.conn.Conn().SetDeadline(time.Time{})
}

// Severed says whether the socket was closed because a cancel request may still arrive.
func (m *Monitor) Severed() bool { return m.severed }

// Ping runs ping, which then gives up as soon as its context ends: a ping that
// is unanswered is not worth a cancel request.
func (m *Monitor) Ping(ctx context.Context, ping func(context.Context) error) error {
	m.pinging.Store(true)
	defer m.pinging.Store(false)
	err := ping(ctx)
	m.failedPing = err != nil
	return err
}

// FailedPing says whether the last Ping failed, which leaves no query worth waiting for.
func (m *Monitor) FailedPing() bool { return m.failedPing }

// Explain makes the server's "query canceled" also match the error of the
// context that caused it. Other errors are returned as they are.
func Explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) || !pgfault.Canceled(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
