package pgfault

import (
	"context"
	"net"
	"sync"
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

// A FastestDial measures a pool's network for Grace. Most dials come in bursts
// and slow each other down, so a connection's own says little. Its zero value is ready.
type FastestDial struct {
	mu   sync.Mutex
	took time.Duration
	at   time.Time
}

// Note takes the time of a dial that worked. A record stands for a minute, in
// case the server has moved further away.
func (f *FastestDial) Note(took time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if took <= f.took || time.Since(f.at) > time.Minute {
		f.took, f.at = took, time.Now()
	}
}

// Grace is how long Close should wait: a cancel request is a dial of its own.
// Callers may have to wait as long for the slot.
func (f *FastestDial) Grace() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return min(100*time.Millisecond+2*f.took, 5*time.Second)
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
