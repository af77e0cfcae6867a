package pgxpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/internal/protect"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

const (
	defaultConnectTimeout = 2 * time.Minute
	// After a failed ping a close waits only long enough to send its Terminate.
	terminateGrace = 10 * time.Millisecond
	// slowHook is well short of the time after which the core abandons its only dial.
	slowHook = 250 * time.Millisecond
)

// A connector opens one connection. It passes the hooks of the settings that it
// is about to use to install. It goes through pgx's database/sql driver, which has
// no other way to take on a connection that OpenDB may want.
type connector func(ctx context.Context, r *pgfault.Recovery, install func(monitor.Hooks)) (driver.Conn, error)

// runHook protects a dial whose hook is slow. That is no sign of a lost dial, and
// its replacement would have to run the hook again.
func runHook[T any](ctx context.Context, hook func(context.Context, T) error, arg T) error {
	defer time.AfterFunc(slowHook, func() { protect.Dial(ctx, protect.UntilItEnds) }).Stop()
	return hook(ctx, arg)
}

// connectByConfig reads c.ConnConfig at each dial. Its timeout is for each host.
func connectByConfig(c *Config) connector {
	beforeConnect := c.BeforeConnect
	return func(ctx context.Context, r *pgfault.Recovery, install func(monitor.Hooks)) (driver.Conn, error) {
		cc := c.ConnConfig.Copy()
		if cc.ConnectTimeout <= 0 {
			cc.ConnectTimeout = defaultConnectTimeout
		}
		if beforeConnect != nil {
			if err := runHook(ctx, beforeConnect, cc); err != nil {
				return nil, err
			}
		}
		isOtherHost := func(f *pgconn.FallbackConfig) bool { return f.Host != cc.Host || f.Port != cc.Port }
		if c.ConnConfig.ConnectTimeout > 0 || cc.ConnectTimeout != defaultConnectTimeout || slices.ContainsFunc(cc.Fallbacks, isOtherHost) {
			protect.Dial(ctx, protect.UntilItEnds)
		}
		install(monitor.Hooks{
			Frontend: &cc.BuildFrontend, Watcher: &cc.BuildContextWatcherHandler,
			OnError: &cc.OnPgError, OnNotice: &cc.OnNotice, OnNotification: &cc.OnNotification,
		})
		return pgfault.Connect(ctx, r, func(ctx context.Context, wrap func(pgfault.DialFunc) pgfault.DialFunc) (driver.Conn, error) {
			wrapped := *cc
			wrapped.DialFunc = wrap(cc.DialFunc)
			return stdlib.GetConnector(wrapped).Connect(ctx)
		})
	}
}

// connectByOptions leaves the connection string to pgconn, at each dial. So it knows the
// string's pairs and the environment, but not what a service file adds to them.
func connectByOptions(c *Config) connector {
	dial := c.ConnConfig.Connect2Options.DialFunc
	has := func(match func(pair) bool) bool { return slices.ContainsFunc(c.source.pairs, match) }
	if dial == nil { // This is pgconn's default.
		var dialer net.Dialer
		if has(func(p pair) bool { return p.key == "keepalives" && p.value == "0" }) {
			dialer.KeepAlive = -1
		}
		dial = dialer.DialContext
	}
	protected := c.New2Options.ConnectTimeout != nil || os.Getenv("PGCONNECT_TIMEOUT") != "" ||
		strings.Contains(c.source.head+os.Getenv("PGHOST"), ",") || has(func(p pair) bool {
		return p.key == "connect_timeout" || p.key == "service" || strings.HasPrefix(p.key, "host") && strings.Contains(p.value, ",")
	})
	return func(ctx context.Context, r *pgfault.Recovery, install func(monitor.Hooks)) (driver.Conn, error) {
		if protected {
			protect.Dial(ctx, protect.UntilItEnds)
		}
		o := *c.ConnConfig.Connect2Options
		install(monitor.Hooks{
			Frontend: &o.BuildFrontend, Watcher: &o.BuildContextWatcherHandler,
			OnError: &o.OnPgError, OnNotice: &o.OnNotice, OnNotification: &o.OnNotification,
		})
		return pgfault.Connect(ctx, r, func(ctx context.Context, wrap func(pgfault.DialFunc) pgfault.DialFunc) (driver.Conn, error) {
			o.DialFunc = wrap(dial)
			return stdlib.GetConnector2(c.ConnConfig.Connect2String, stdlib.Options2{Connection: o}).Connect(ctx)
		})
	}
}

// A dialer opens a pool's sessions.
type dialer struct {
	owner   *Pool
	connect connector
	timeout time.Duration // It bounds the whole dial, unless it is zero.
}

func (d *dialer) open(ctx context.Context) (*session, error) {
	ctx = local.Without(ctx) // It has a waiter's values, and a hook may query another pool with it.
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout)
		defer cancel()
	}
	s := &session{owner: d.owner, tracer: d.owner.releaseTracer}
	var began time.Time
	conn, err := d.connect(ctx, d.owner.recovery, func(h monitor.Hooks) {
		s.monitor.Install(h, d.owner.keepOnCancel)
		began = time.Now()
	})
	if err != nil {
		d.owner.recovery.DialFailed()
		return nil, d.owner.config.source.dialError(err)
	}
	s.driverConn = conn.(*stdlib.Conn)
	s.conn = s.driverConn.Conn()
	s.pg = s.conn.PgConn()
	took := time.Since(began)
	s.monitor.Attach(s.pg, took)
	d.owner.recovery.Dialed(took)
	if err := d.setUp(ctx, s); err != nil {
		return nil, err
	}
	target := d.owner.config.targetMetBy(s.conn)
	s.monitor.Expect(target)
	s.era = d.owner.recovery.OpenedFor(s.pg, target)
	return s, nil
}

// classify sorts a dial error for the core. New2's bad settings show only at the
// dial, and will not pass with time.
func classify(err error) pool.DialFailure {
	var (
		redacted redactedError
		modern   *pgconn.ConnectionError
	)
	switch {
	case errors.As(err, &redacted):
		return redacted.failure
	case errors.As(err, &modern) && modern.Phase == "input":
		return pool.DialPermanent
	}
	return pgfault.Classify(err)
}

// setUp closes the connection if AfterConnect fails, panics or overruns the timeout.
func (d *dialer) setUp(ctx context.Context, s *session) (err error) {
	ready := false
	defer func() {
		if !ready {
			pgfault.Close(s.pg, d.owner.recovery.Grace())
		}
	}()
	if hook := d.owner.afterConnect; hook != nil {
		err = runHook(ctx, hook, s.conn)
	}
	if err == nil && d.timeout > 0 {
		err = ctx.Err()
	}
	ready = err == nil
	return err
}

func (s *session) close() error {
	if s.sql != nil {
		defer s.sql.Close() // It runs last, so that its statements cost no round trip
	}
	defer func() { // It runs also if BeforeClose panics.
		if s.monitor.FailedPing() {
			pgfault.Close(s.pg, terminateGrace) // The core is checking the other connections already.
		} else {
			s.owner.recovery.Close(s.pg)
		}
	}()
	if hook := s.owner.beforeClose; hook != nil {
		hook(s.conn)
	}
	return nil
}
