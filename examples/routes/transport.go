package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/tidemark-pool/tidemark/pool"
)

const largestBody = 1 << 20

// A transport is an http.RoundTripper for plain HTTP/1.1 with small answers. It
// keeps a pool for each host and port, so each has its own cap and breaker.
type transport struct{ hosts *pool.Group[string, *conn] }

type conn struct {
	socket net.Conn
	reader *bufio.Reader
}

func newTransport() (*transport, error) {
	cfg := pool.PaymentsRPC[string, *conn]()
	cfg.Dial = func(ctx context.Context, addr string) (*conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		return &conn{socket, bufio.NewReader(socket)}, nil
	}
	cfg.Route.Close = func(c *conn) error { return c.socket.Close() }
	// HTTP/1.1 has no ping. The socket shows when a server closes an idle connection.
	cfg.Route.Heartbeat = 0
	cfg.Route.Socket = func(c *conn) net.Conn { return c.socket }
	hosts, err := pool.NewGroup(cfg)
	return &transport{hosts}, err
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	lease, err := t.acquire(request)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // which writing the request would have done
		}
		return nil, err
	}
	defer lease.Destroy() // unless it was released or failed below

	c := lease.Value()
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	response, err := c.exchange(request)
	switch {
	case !stop():
		return nil, ctx.Err()
	case err != nil:
		lease.Fail(err)
	case !response.Close && !request.Close && c.reader.Buffered() == 0:
		lease.Release()
	}
	return response, err
}

func (t *transport) acquire(request *http.Request) (pool.Lease[*conn], error) {
	u := request.URL
	if u.Scheme != "http" {
		return pool.Lease[*conn]{}, fmt.Errorf("the scheme %s is not supported", u.Scheme)
	}
	return t.hosts.Acquire(request.Context(), net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
}

// exchange reads the whole answer, so that the lease can end before the caller sees it.
func (c *conn) exchange(request *http.Request) (*http.Response, error) {
	if err := request.Write(c.socket); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(c.reader, request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode >= http.StatusOK { // not an interim one
			body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, largestBody))
			if err != nil {
				return nil, err
			}
			response.Body = io.NopCloser(bytes.NewReader(body))
			return response, nil
		}
	}
}
