package main

import (
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/tidemark-pool/tidemark/pool"
)

// A client is a small Redis client that is safe for concurrent use.
type client struct{ pool *pool.Pool[*conn] }

func newClient(addr string) (*client, error) {
	cfg := pool.PaymentsCache[*conn]()
	cfg.Name = "cache"
	cfg.Dial = func(ctx context.Context) (*conn, error) { return dial(ctx, addr) }
	cfg.Close = func(c *conn) error { return c.socket.Close() }
	cfg.Socket = func(c *conn) net.Conn { return c.socket }
	cfg.Ping = func(ctx context.Context, c *conn) error {
		_, err := c.exchange(ctx, "PING")
		return err
	}
	p, err := pool.New(cfg)
	return &client{p}, err
}

// do sends one command, which must leave no state on the connection.
func (c *client) do(ctx context.Context, command ...string) (string, error) {
	lease, err := c.pool.Acquire(ctx)
	if err != nil {
		return "", err
	}
	defer lease.Destroy() // only counts after a panic: the first call ends a lease

	reply, err := lease.Value().exchange(ctx, command...)
	switch {
	case err == nil || errors.As(err, new(replyError)):
		lease.Release() // the whole reply was read
	case ctx.Err() != nil:
		lease.Destroy() // a reply may still come, through no fault of the server
	default:
		lease.Fail(err)
	}
	return reply, err
}

// get returns errNil if there is no such key.
func (c *client) get(ctx context.Context, key string) (string, error) { return c.do(ctx, "GET", key) }

func (c *client) set(ctx context.Context, key, value string) error {
	_, err := c.do(ctx, "SET", key, value)
	return err
}

func (c *client) incr(ctx context.Context, key string) (int64, error) {
	reply, err := c.do(ctx, "INCR", key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply, 10, 64)
}
