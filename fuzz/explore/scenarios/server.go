//go:build explore

package main

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
)

var errRefused = errors.New("connection refused")

// A server is the far end of one pool's connections. It counts for itself, so
// that no check rests on what the pool believes.
type server struct {
	opening, open int // open includes those being closed
	inUse         int // by a caller or a hook
	ceiling       int // the highest limit since the pool was last at rest
	dials         int

	refusals int  // this many dials fail
	refused  bool // one has
	stalled  bool // dials hang until it is cleared, or they are cancelled

	site *site
}

// A site is the servers of a group, which share a limit.
type site struct {
	size, limit int
	healed      bool // no dial fails or hangs any more
}

type conn struct {
	server *server
	number int // of the dial that opened it
	inUse  bool
	closed bool
	broken bool // a ping or Prepare rejects it
}

func (s *server) size() int { return s.opening + s.open }

func (s *server) idle() int { return s.open - s.inUse }

func (s *server) dial(ctx context.Context) (*conn, error) {
	outsideLocks("Dial")
	s.dials++
	s.opening++
	s.site.size++
	require(s.size() <= s.ceiling, "a dial makes %d connections, over the limit of %d", s.size(), s.ceiling)
	require(s.site.size <= s.site.limit, "a dial makes %d connections, over the overall limit of %d", s.site.size, s.site.limit)
	c := &conn{server: s, number: s.dials}

	sched.Notef("dial %d begins", c.number)
	hangs := func() bool { return s.stalled && !s.site.healed }
	sched.Await(func() bool { return !hangs() || sched.Closed(ctx.Done()) })
	s.opening--
	switch {
	case hangs():
		s.site.size--
		return nil, ctx.Err()
	case s.refusals > 0 && !s.site.healed:
		sched.Notef("dial %d is refused", c.number)
		s.refusals--
		s.refused = true
		s.site.size--
		return nil, errRefused
	}
	s.open++
	return c, nil
}

func (c *conn) close() error {
	outsideLocks("Close")
	c.claim()
	sched.Step()
	c.unclaim()
	c.forget()
	return nil
}

// forget takes the connection off the server's books.
func (c *conn) forget() {
	sched.Notef("connection %d is gone", c.number)
	c.closed = true
	c.server.open--
	c.server.site.size--
}

// claim begins a use of the connection, which must be the only one.
func (c *conn) claim() {
	require(!c.closed, "connection %d is used or closed after it was closed", c.number)
	require(!c.inUse, "connection %d has two holders", c.number)
	c.inUse = true
	c.server.inUse++
}

func (c *conn) unclaim() {
	c.inUse = false
	c.server.inUse--
}

// works is the body of every hook that checks a connection.
func (c *conn) works() bool {
	outsideLocks("a hook")
	c.claim()
	sched.Step()
	c.unclaim()
	return !c.broken
}

func ping(_ context.Context, c *conn) error {
	if !c.works() {
		return errRefused
	}
	return nil
}

func prepare(_ context.Context, c *conn) (bool, error) { return c.works(), nil }

func outsideLocks(name string) { require(!sched.Locked(), "%s is called under a lock", name) }
