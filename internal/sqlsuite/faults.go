package sqlsuite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func faultClauses() []clause {
	sixteen, two, one := sqlpool.Config{MaxConns: 16}, sqlpool.Config{MaxConns: 2}, sqlpool.Config{MaxConns: 1}
	return []clause{
		{"NoQueryFailsAfterIdleSessionsAreKilled", sixteen, killedWhileIdle},
		{"NoQueryFailsAfterUnusedSessionsAreKilled", sqlpool.Config{MaxConns: 16, MinIdle: 16, Heartbeat: time.Hour}, killedWhileUnused},
		{"AStatementCutOffInFlightIsNotSentAgain", one, cutOffInFlight},
		{"DialsArePacedInAnOutage", sixteen, outage},
		{"CallersQueueWhenTheServerIsFull", sixteen, fullServer},
		{"AWrongPasswordIsReportedAtOnce", two, wrongPassword},
		{"ASilentIdleConnectionIsReplacedWithinTheDeadline", two, silentWhileIdle},
		{"ATimedOutQueryFreesItsPlaceOnASilentNetwork", one, silentInFlight},
	}
}

func (r *rig) together(callers int, call func()) {
	var group sync.WaitGroup
	for range callers {
		group.Go(call)
	}
	group.Wait()
}

func (r *rig) sleep(ctx context.Context, seconds float64) error {
	_, err := r.db.ExecContext(ctx, r.Sleep, seconds)
	return err
}

func killedWhileIdle(r *rig) {
	r.fill(16)
	killedWhileUnused(r)
}

func killedWhileUnused(r *rig) {
	poll.Until(r.T, "16 connections are idle", func() bool { return r.pool.Stats().IdleConnections == 16 })
	r.Kill()
	poll.Until(r.T, "the proxy has passed the hang-ups on", func() bool { return r.proxy.Counts().Open == 0 })
	time.Sleep(100 * time.Millisecond) // for the kernel to tell the pool, which shows no sign of it
	r.together(16, func() { must(r.T, r.sleep(r.Context(), 0.01)) })
}

func cutOffInFlight(r *rig) {
	seconds := patience.Seconds()
	stmt := r.prepare(r.Sleep)
	literal := strings.NewReplacer("$1", fmt.Sprint(seconds), "?", fmt.Sprint(seconds)).Replace(r.Sleep)
	sends := map[string]func() error{
		"prepared":          func() error { return stmt.QueryRowContext(r.Context(), seconds).Scan(new(any)) },
		"with arguments":    func() error { return r.sleep(r.Context(), seconds) },
		"without arguments": func() error { _, err := r.db.ExecContext(r.Context(), literal); return err },
	}
	for form, send := range sends {
		for fault, strike := range map[string]func(){"cut": r.proxy.Cut, "killed": r.Kill} {
			r.ok(r.db.PingContext(r.Context()))
			before := r.pool.Stats()
			failed := make(chan error, 1)
			go func() { failed <- send() }()
			poll.Until(r.T, "the statement is running", func() bool { return r.Sleeping() == 1 })
			strike()
			// Sending it again would take a new connection, and would succeed.
			if err, s := <-failed, r.pool.Stats(); err == nil || s.Dials != before.Dials || s.ClosedBroken != before.ClosedBroken+1 {
				r.Errorf("%s, %s: got %v, and %+v after %+v", form, fault, err, s.Totals, before.Totals)
			}
			r.Kill()
		}
	}
}

func outage(r *rig) {
	r.fill(16)
	r.proxy.Refuse()
	r.proxy.Cut()
	poll.Until(r.T, "a dial has failed", func() bool {
		return r.db.PingContext(r.Context()) != nil && r.pool.Stats().DialFailures > 0
	})
	r.proxy.ResetCounts()
	start := time.Now()
	r.together(64, func() {
		for time.Since(start) < time.Second {
			var refusal *pool.Error
			if err := r.sleep(r.Context(), 0); !errors.As(err, &refusal) || errors.Is(err, driver.ErrBadConn) {
				r.Errorf("got %v, want a refusal that is not ErrBadConn", err)
				return
			}
		}
	})
	if dials, took := r.proxy.Counts().Dials, time.Since(start); float64(dials) > 20*took.Seconds() {
		r.Errorf("%d dials in %v", dials, took)
	}
	r.proxy.Restore()
	r.together(64, func() { must(r.T, r.sleep(r.Context(), 0)) })
}

func fullServer(r *rig) {
	r.Limit(10)
	r.together(32, func() {
		for range 10 {
			// If the machine stalls, no connection comes back for a second, and a refusal is right.
			start := time.Now()
			if err := r.sleep(r.Context(), 0.01); !errors.As(err, new(*pool.Error)) || time.Since(start) < time.Second {
				must(r.T, err)
			}
		}
	})
	if s := r.pool.Stats(); s.DialFailures == 0 || s.Dials > 100 {
		r.Errorf("%d dials, of which %d failed; want some to fail, and 100 in all at most", s.Dials, s.DialFailures)
	}

	// With none coming back, a caller still waits a while before it is refused.
	for {
		start := time.Now()
		conn, err := r.db.Conn(r.Context())
		if err != nil {
			if waited := time.Since(start); waited < time.Second {
				r.Errorf("refused after %v: %v", waited, err)
			}
			return
		}
		defer conn.Close()
	}
}

func wrongPassword(r *rig) {
	p := open(r.T, r.Connector(r.Addr, true), sqlpool.Config{AcquireTimeout: patience})
	err := p.DB().PingContext(r.Context())
	if err == nil || errors.Is(err, pool.ErrTimeout) || strings.Contains(err.Error(), testserver.Password) {
		r.Errorf("got %v, want the server's refusal", err)
	}
}

func silentWhileIdle(r *rig) {
	r.fill(2)
	r.proxy.SilenceOpen()
	time.Sleep(1100 * time.Millisecond) // until then a connection is trusted
	ctx, cancel := context.WithTimeout(r.Context(), 6*time.Second)
	defer cancel()
	r.ok(r.sleep(ctx, 0))
}

func silentInFlight(r *rig) {
	conn, err := r.db.Conn(r.Context())
	r.ok(err)
	r.proxy.SilenceOpen()
	ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := conn.ExecContext(ctx, "select 1"); !errors.Is(err, context.DeadlineExceeded) {
		r.Errorf("got %v, want the deadline's error", err)
	}
	r.ok(conn.Close())

	// Left to itself, pgx would keep the socket for 15 seconds.
	ctx, cancel = context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	r.ok(r.sleep(ctx, 0))
}
