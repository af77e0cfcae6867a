package fakepg

import (
	"net"
	"sync/atomic"
)

// Writes counts what a client writes to its connections, whether they lead to a [Server] or to a real one.
type Writes struct{ atomic.Int32 }

// Count takes the results of a dial, and returns them with a connection that adds each Write to w.
func (w *Writes) Count(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return countedConn{conn, w}, nil
}

type countedConn struct {
	net.Conn
	writes *Writes
}

func (c countedConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}
