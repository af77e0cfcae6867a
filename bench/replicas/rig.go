package main

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	schema = `create table accounts (id int primary key, balance int not null);
insert into accounts select id, 0 from generate_series(0, 999) id`
	readSQL  = "select balance, inet_server_port() from accounts where id = $1"
	writeSQL = "update accounts set balance = balance + 1 where id = 0"

	writePause = 5 * time.Millisecond
)

// A host is a server, and a proxy that leads to it.
type host struct {
	*testserver.Postgres
	proxy *faultproxy.Proxy
}

func (h host) port() int { return int(netip.MustParseAddrPort(h.Addr()).Port()) }

// A rig is the servers. The first is the primary.
type rig struct {
	hosts []host
	out   *tabwriter.Writer
}

func (r *rig) start() error {
	err := r.add(testserver.StartPostgres(testserver.PostgresOptions{Settings: map[string]string{"wal_keep_size": "256MB"}}))
	if err == nil {
		err = r.hosts[0].Exec(schema)
	}
	for err == nil && len(r.hosts) < 3 {
		err = r.add(r.hosts[0].StartStandby(testserver.Asynchronous))
	}
	return err
}

func (r *rig) add(server *testserver.Postgres, err error) error {
	if err != nil {
		return err
	}
	proxy, err := faultproxy.Start(server.Addr())
	if err != nil {
		return errors.Join(err, server.Close())
	}
	r.hosts = append(r.hosts, host{server, proxy})
	return nil
}

func (r *rig) close() (err error) {
	for _, h := range r.hosts {
		h.proxy.Close()
		err = errors.Join(err, h.Close())
	}
	return err
}

// config leads to the hosts through their proxies, or straight if roundTrip is zero.
func (r *rig) config(hosts []host, roundTrip time.Duration, params ...string) *pgxpool.Config {
	var addrs []string
	for _, h := range hosts {
		h.proxy.SetLatency(roundTrip)
		if roundTrip == 0 {
			addrs = append(addrs, h.Addr())
		} else {
			addrs = append(addrs, h.proxy.Addr())
		}
	}
	config, err := pgxpool.ParseConfig(hosts[0].Via(addrs...).DSN(params...))
	if err != nil {
		panic(err) // The string is this program's own.
	}
	config.Logger = slog.New(slog.DiscardHandler)
	return config
}

// whileWriting calls measure while a writer commits synchronously, with the given pause.
func (r *rig) whileWriting(ctx context.Context, pause time.Duration, measure func() error) error {
	conn, err := pgx.Connect(ctx, r.hosts[0].DSN())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	measuring, stop := context.WithCancel(ctx)
	written := make(chan error)
	go func() {
		var err error
		for ; err == nil && measuring.Err() == nil; sleep(measuring, pause) {
			_, err = conn.Exec(ctx, writeSQL)
		}
		written <- err
	}()
	err = measure()
	stop()
	return errors.Join(err, <-written)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

type querier interface {
	QueryRow(context.Context, string, ...any) pgx.Row
}

// read returns the port of the server that has run it.
func read(ctx context.Context, q querier, id int) (port int, err error) {
	err = q.QueryRow(ctx, readSQL, id%1000).Scan(nil, &port)
	return port, err
}
