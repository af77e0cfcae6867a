package integration_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// stall is longer than the server lets a shared statement run.
const stall = 70 * time.Millisecond

// A roughNetwork delivers a write as a real network may, and loopback does not: in pieces, with pauses.
type roughNetwork struct {
	losesClients bool
	// These count only what has befallen a request that several callers share.
	stalls, lostMidWrite, lostMidReply atomic.Int64
}

func (n *roughNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &roughConn{Conn: conn, network: n}, nil
}

type roughConn struct {
	net.Conn
	network      *roughNetwork
	losesAtReply atomic.Bool
}

func (c *roughConn) Write(b []byte) (int, error) {
	if c.network.losesClients && isCancelRequest(b) {
		return 0, c.vanish() // A client that has vanished sends none.
	}
	if b[0] == 0 || b[0] == 'p' { // PgBouncer refuses a login that comes in pieces.
		return c.Conn.Write(b)
	}
	var stalls, loses bool
	if isShared(b) {
		stalls = rand.IntN(16) == 0
		loses = c.network.losesClients && rand.IntN(12) == 0
		c.losesAtReply.Store(c.network.losesClients && rand.IntN(12) == 0)
	}
	ends := []int{rand.IntN(len(b)), rand.IntN(len(b)), len(b)}
	slices.Sort(ends)
	written, mishapAfter := 0, rand.IntN(2)
	for i, end := range ends {
		n, err := c.Conn.Write(b[written:end])
		written += n
		switch {
		case err != nil, written == len(b):
			return written, err
		case i == mishapAfter && loses:
			// The pooler gets the time to pass on what it has, and to act on any answer.
			time.Sleep(2 * time.Millisecond)
			c.network.lostMidWrite.Add(1)
			return written, c.vanish()
		case i == mishapAfter && stalls:
			c.network.stalls.Add(1)
			time.Sleep(stall)
		default:
			time.Sleep(rand.N(500 * time.Microsecond))
		}
	}
	return written, nil
}

func (c *roughConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 && c.losesAtReply.Swap(false) {
		c.network.lostMidReply.Add(1)
		return rand.IntN(n), c.vanish()
	}
	return n, err
}

func (c *roughConn) vanish() error {
	c.Close()
	return net.ErrClosed
}

func isCancelRequest(b []byte) bool {
	const code = 80877102
	return len(b) >= 8 && binary.BigEndian.Uint32(b[4:]) == code
}

// isShared reports whether a write has more Execute messages than any one call of these tests needs.
func isShared(b []byte) bool {
	executes := 0
	for len(b) >= 5 {
		if b[0] == 'E' {
			executes++
		}
		b = b[min(1+int(binary.BigEndian.Uint32(b[1:])), len(b)):]
	}
	return executes >= 10
}
