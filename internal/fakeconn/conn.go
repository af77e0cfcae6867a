package fakeconn

import (
	"context"
	"sync/atomic"
	"time"
)

// Forever is longer than any test.
const Forever = 1000 * time.Hour

// A Conn is a connection to a [Server].
type Conn struct {
	ID int // counts from 1, in the order of opening

	server               *Server
	killed               chan struct{}
	dead, silent, closed atomic.Bool
	busy                 atomic.Bool
	// uses is not atomic, so that the race detector sees two holders that the pool did not order.
	uses int
}

// Kill fails the present request and all later ones.
func (c *Conn) Kill() {
	if !c.dead.Swap(true) {
		close(c.killed)
	}
}

// Silence leaves all later requests unanswered.
func (c *Conn) Silence() { c.silent.Store(true) }

// Closed says whether Close has been called.
func (c *Conn) Closed() bool { return c.closed.Load() }

// Use is a request that takes d.
func (c *Conn) Use(ctx context.Context, d time.Duration) error {
	c.enter("used")
	defer c.busy.Store(false)
	if c.dead.Load() {
		return ErrKilled
	}
	if c.silent.Load() {
		d = Forever
	}
	return sleep(ctx, d, c.killed)
}

func (c *Conn) enter(action string) {
	if c.busy.Swap(true) {
		c.server.tb.Errorf("connection %d was %s while in use", c.ID, action)
	}
	if c.closed.Load() {
		c.server.tb.Errorf("connection %d was %s after its close", c.ID, action)
	}
	c.uses++
}

// Ping is a request that the server counts.
func (c *Conn) Ping(ctx context.Context) error {
	b, _ := c.server.note(func(n *Counts) { n.Pings++; n.Pinging++ })
	defer c.server.note(func(n *Counts) { n.Pinging-- })
	return c.Use(ctx, b.PingTime)
}

// Close ends the connection.
func (c *Conn) Close() error {
	c.enter("closed")
	c.closed.Store(true)
	b, _ := c.server.note(func(*Counts) {})
	time.Sleep(b.CloseTime)
	c.server.note(func(n *Counts) {
		n.Closed++
		delete(c.server.open, c)
	})
	return nil
}
