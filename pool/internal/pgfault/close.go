package pgfault

import (
	"context"
	"errors"
	"io"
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

// Close ends a session, and gives it only grace to do so.
func Close(conn Conn, grace time.Duration) { closeOr(conn, grace, func() {}) }

// closeOr ends a session. After an interrupted query pgconn cancels it and drains the socket for
// up to DrainTime. closeOr waits for that, since the server counts the session until then. Once
// grace is over it calls overdue, and then closes the socket.
func closeOr(conn Conn, grace time.Duration, overdue func()) {
	socket := Socket(conn)
	cut := make(chan struct{})
	cutoff := time.AfterFunc(grace, func() {
		overdue()
		_ = socket.Close() // unlike TLS's own Close, it sends nothing
		close(cut)
	})
	// Any context but Background itself also ends the watch on an unfinished query's.
	_ = conn.Close(context.WithoutCancel(context.Background()))
	select {
	case <-conn.CleanupDone():
	case <-cut:
	}
	if !cutoff.Stop() {
		<-cut
	}
}

// DrainTime is how long pgconn waits for the backend of an interrupted query to end.
const DrainTime = 15 * time.Second

// awaitHangUp reports whether the server ends the session before ctx ends. pgconn itself only
// starts to listen once its cancel request has been answered, which may be never.
func awaitHangUp(ctx context.Context, conn Conn) bool {
	stream, socket := conn.Conn(), Socket(conn)
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	_ = stream.SetDeadline(time.Time{})
	_, _ = stream.Write([]byte{'X', 0, 0, 0, 4}) // Terminate. After an error here, the read fails too.
	_, err := io.Copy(io.Discard, stream)
	if errors.Is(err, net.ErrClosed) { // This side closed it: pgconn, or a cancellation that got no answer.
		select {
		case <-conn.CleanupDone():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// abandoned counts the sessions that a pool has left while their backends may still run, as
// they do when cancel requests are lost. Its zero value is ready.
type abandoned struct {
	mu    sync.Mutex
	times []time.Time // within the last DrainTime, oldest first
	// The backends that were left first may outlive DrainTime too. So while the pool waits for a
	// session, and for DrainTime after such a wait ran out, it leaves no more.
	waiting int
	ranOut  time.Time
}

// leaveOrWait counts another session as left if there are fewer than limit. Otherwise it
// calls wait, which reports whether the backend has ended.
func (a *abandoned) leaveOrWait(limit int, wait func() (ended bool)) {
	if a.mayLeave(limit) {
		return
	}
	ended := wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting--; !ended {
		a.ranOut = time.Now()
	}
}

func (a *abandoned) mayLeave(limit int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.times) > 0 && time.Since(a.times[0]) >= DrainTime {
		a.times = a.times[1:]
	}
	if len(a.times) >= limit || a.waiting > 0 || time.Since(a.ranOut) < DrainTime {
		a.waiting++
		return false
	}
	a.times = append(a.times, time.Now())
	return true
}
