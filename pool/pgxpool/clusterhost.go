package pgxpool

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/topology"
)

// A clusterHost is one address of a cluster. It is a [topology.Host].
type clusterHost struct {
	name   string
	config *Config // It has this address alone.
	reads  *Pool
	// polls are apart from reads, or they would wait in the queue that they are there to judge.
	polls *Pool
}

// hostsOf splits a configuration by address. pgx lists each once for every way to use TLS that it may try.
func hostsOf(config *Config) (hosts []*clusterHost) {
	cc := config.ConnConfig
	all := append([]*pgconn.FallbackConfig{{Host: cc.Host, Port: cc.Port, TLSConfig: cc.TLSConfig}}, cc.Fallbacks...)
	for _, way := range all {
		name := net.JoinHostPort(way.Host, strconv.Itoa(int(way.Port)))
		if i := slices.IndexFunc(hosts, func(h *clusterHost) bool { return h.name == name }); i >= 0 {
			own := hosts[i].config.ConnConfig
			own.Fallbacks = append(own.Fallbacks, way)
			continue
		}
		// This is no Copy, which would part a TLS configuration from pgconn's record of its client certificate.
		own, ownConn := *config, *cc
		ownConn.Host, ownConn.Port, ownConn.TLSConfig, ownConn.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
		own.ConnConfig = &ownConn
		hosts = append(hosts, &clusterHost{name: name, config: &own})
	}
	return hosts
}

// spareLasts is how long a second connection for polls stays open. One is opened only beside a dial that hangs.
const spareLasts = 5 * time.Second

// openPolls uses the program's way to connect, and none of its other hooks or limits.
func (h *clusterHost) openPolls(ctx context.Context) (err error) {
	config := defaultConfig(h.config.source)
	config.ConnConfig, config.BeforeConnect = h.config.ConnConfig.Copy(), h.config.BeforeConnect
	config.ConnConfig.Tracer, config.Logger = nil, slog.New(slog.DiscardHandler) // The topology logs what matters.
	config.MaxConns, config.MaxConnIdleTime, config.HealthCheckPeriod = 2, spareLasts, spareLasts
	config.ShouldPing = func(context.Context, ShouldPingParams) bool { return false }
	h.polls, err = start(ctx, config, connectByConfig(config), 0)
	return err
}

func (h *clusterHost) Name() string        { return h.name }
func (h *clusterHost) Suspend(cause error) { h.reads.core.Driver().Suspend(cause) }
func (h *clusterHost) Reset()              { h.reads.core.Driver().ResetOpen() }

func (h *clusterHost) Load() int {
	now, err := h.reads.core.CurrentWatermark(context.Background())
	if err != nil {
		return 0 // It is closed, which the read will find out.
	}
	return now.ActiveConnections + now.WaitingRequests
}

func (h *clusterHost) Poll(ctx context.Context, anew bool) (topology.Report, error) {
	if anew {
		h.polls.core.Driver().ResetOpen()
	}
	report, err := h.ask(ctx)
	if pgfault.Broken(err) && !errors.As(err, new(*pool.Error)) { // One session's end says nothing of the host.
		return h.ask(ctx)
	}
	return report, err
}

func (h *clusterHost) ask(ctx context.Context) (topology.Report, error) {
	conn, err := h.polls.Acquire(ctx)
	if err != nil {
		return topology.Report{}, err
	}
	defer func() {
		// pgx ends a broken connection by itself. The pool would wait for its cancel request, which a
		// poll does not need, and which a silent host would let hold up later polls and Close.
		if conn.Conn().IsClosed() {
			conn.Hijack()
		}
		conn.Release()
	}()
	rows, _ := conn.Query(ctx, topology.PollSQL) // The rows repeat the error.
	return pgx.CollectOneRow(rows, func(row pgx.CollectableRow) (topology.Report, error) {
		return topology.ParseReport(row.RawValues())
	})
}

// connectToPrimary is the connector of a cluster's primary. A dial that fails may be the first sign of a
// failover, so it has the hosts polled, and goes on to the new primary if there is one.
func (c *Cluster) connectToPrimary(ctx context.Context, r *pgfault.Recovery, install func(monitor.Hooks)) (driver.Conn, error) {
	primary, err := c.topology.Primary(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	conn, err := c.connectTo(ctx, primary, r, install)
	if err == nil || ctx.Err() != nil {
		return conn, err
	}
	next, noPrimary := c.topology.Primary(ctx, time.Now())
	if noPrimary != nil || next.Term == primary.Term {
		return nil, cmp.Or(noPrimary, err)
	}
	return c.connectTo(ctx, next, r, install)
}

var errNotPrimary = errors.New("the server is not the cluster's primary")

func (c *Cluster) connectTo(ctx context.Context, primary topology.Primary, r *pgfault.Recovery, install func(monitor.Hooks)) (driver.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(primary.Term, cancel)()

	config := c.hosts[primary.Host].config.Copy()
	programs := config.ConnConfig.ValidateConnect
	config.ConnConfig.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		result := conn.ExecParams(ctx, topology.PollSQL, nil, nil, nil, nil).Read()
		if result.Err != nil {
			return result.Err
		}
		switch report, err := topology.ParseReport(slices.Concat(result.Rows...)); {
		case err != nil:
			return err
		case !report.IsPrimary || report.Server != primary.Server:
			return errNotPrimary
		case programs != nil:
			return programs(ctx, conn)
		}
		return nil
	}
	return connectByConfig(config)(ctx, r, install)
}
