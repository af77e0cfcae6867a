package pgfault

import (
	"context"
	"net"
	"time"
)

// A Conn is a *pgconn.PgConn.
type Conn interface {
	Conn() net.Conn
	Close(context.Context) error
	CleanupDone() chan struct{}
	ParameterStatus(key string) string
}

// Socket returns the network connection under TLS, and under any other wrapper
// that has a NetConn method.
func Socket(conn Conn) net.Conn {
	socket := conn.Conn()
	for {
		wrapper, ok := socket.(interface{ NetConn() net.Conn })
		if !ok {
			return socket
		}
		socket = wrapper.NetConn()
	}
}

// Grace is how long to wait for a cancel request to take effect, on a network
// where a dial took so long. The request is a dial of its own.
func Grace(dialTook time.Duration) time.Duration {
	return min(200*time.Millisecond+2*dialTook, 5*time.Second)
}

// Close ends a session, and says whether it proved silent. After an interrupted
// query pgconn cancels it and drains the socket for up to 15 s. Close waits for
// that, since the server counts the session until then, but only for grace.
func Close(conn Conn, grace time.Duration) (silent bool) {
	socket := Socket(conn)
	cut := make(chan struct{})
	cutoff := time.AfterFunc(grace, func() {
		_ = socket.Close() // unlike TLS's own Close, it sends nothing
		close(cut)
	})
	defer cutoff.Stop()
	// Any context but Background itself also ends the watch on an unfinished query's.
	_ = conn.Close(context.WithoutCancel(context.Background()))
	select {
	case <-conn.CleanupDone():
		return !cutoff.Stop()
	case <-cut:
		return true
	}
}
