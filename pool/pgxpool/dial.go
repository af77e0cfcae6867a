package pgxpool

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

const (
	defaultConnectTimeout = 2 * time.Minute
	// After a failed ping a close waits only long enough to send its Terminate.
	terminateGrace = 10 * time.Millisecond
)

// A connector opens one connection. It passes the hooks of the settings that it
// is about to use to install.
type connector func(ctx context.Context, install func(monitor.Hooks)) (*pgx.Conn, error)

// connectByConfig reads c.ConnConfig at each dial. Its timeout is for each host.
func connectByConfig(c *Config) connector {
	beforeConnect := c.BeforeConnect
	return func(ctx context.Context, install func(monitor.Hooks)) (*pgx.Conn, error) {
		cc := c.ConnConfig.Copy()
		if cc.ConnectTimeout <= 0 {
			cc.ConnectTimeout = defaultConnectTimeout
		}
		if beforeConnect != nil {
			if err := beforeConnect(ctx, cc); err != nil {
				return nil, err
			}
		}
		install(monitor.Hooks{Frontend: &cc.BuildFrontend, Watcher: &cc.BuildContextWatcherHandler, OnError: &cc.OnPgError})
		return pgx.ConnectConfig(ctx, cc)
	}
}

func connectByOptions(c *Config) connector {
	return func(ctx context.Context, install func(monitor.Hooks)) (*pgx.Conn, error) {
		o := *c.ConnConfig.Connect2Options
		install(monitor.Hooks{Frontend: &o.BuildFrontend, Watcher: &o.BuildContextWatcherHandler, OnError: &o.OnPgError})
		return pgx.Connect2(ctx, c.ConnConfig.Connect2String, o)
	}
}

// A dialer opens and closes a pool's sessions.
type dialer struct {
	owner        *Pool
	connect      connector
	timeout      time.Duration // It bounds the whole dial, unless it is zero.
	afterConnect func(context.Context, *pgx.Conn) error
	beforeClose  func(*pgx.Conn)
	fastest      pgfault.FastestDial
	started      chan struct{} // It is closed once owner.core is set, because the core dials before its New returns.
}

func (d *dialer) open(ctx context.Context) (*session, error) {
	if d.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout)
		defer cancel()
	}
	s := &session{owner: d.owner, tracer: d.owner.releaseTracer}
	var began time.Time
	conn, err := d.connect(ctx, func(h monitor.Hooks) {
		s.monitor.Install(h, d.owner.keepOnCancel)
		began = time.Now()
	})
	if err != nil {
		return nil, d.owner.config.source.dialError(err)
	}
	s.conn, s.pg = conn, conn.PgConn()
	took := time.Since(began)
	s.monitor.Attach(s.pg, took)
	d.fastest.Note(took)
	if err := d.setUp(ctx, s); err != nil {
		return nil, err
	}
	s.bornWritable = d.owner.failover.Opened(s.pg)
	return s, nil
}

// classify sorts a dial error for the core. New2's bad settings show only at the
// dial, and will not pass with time.
func classify(err error) pool.DialFailure {
	if failure := (*pgconn.ConnectionError)(nil); errors.As(err, &failure) && failure.Phase == "input" {
		return pool.DialPermanent
	}
	return pgfault.Classify(err)
}

// setUp closes the connection if AfterConnect fails, panics or overruns the timeout.
func (d *dialer) setUp(ctx context.Context, s *session) (err error) {
	ready := false
	defer func() {
		if !ready {
			pgfault.Close(s.pg, d.fastest.Grace())
		}
	}()
	if d.afterConnect != nil {
		err = d.afterConnect(ctx, s.conn)
	}
	if err == nil && d.timeout > 0 {
		err = ctx.Err()
	}
	ready = err == nil
	return err
}

func (d *dialer) close(s *session) error {
	defer func() { // It runs also if BeforeClose panics.
		if s.monitor.FailedPing() {
			pgfault.Close(s.pg, terminateGrace) // The core is checking the other connections already.
		} else if silent := pgfault.Close(s.pg, d.fastest.Grace()); silent {
			<-d.started
			d.owner.core.Recheck()
		}
	}()
	if d.beforeClose != nil {
		d.beforeClose(s.conn)
	}
	return nil
}
