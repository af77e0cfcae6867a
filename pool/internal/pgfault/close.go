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

// Close ends a session, and gives it only grace to do so. It is for one that has no statement to cancel.
func Close(conn Conn, grace time.Duration) {
	if !endsWithin(conn, grace) {
		_ = Socket(conn).Close()
	}
}

// endsWithin closes a session, and reports whether it has ended within grace. After an interrupted
// statement pgconn sends a cancel request, and then drains the socket for up to DrainTime. The
// server counts the session until then.
func endsWithin(conn Conn, grace time.Duration) bool {
	overdue, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	// Close blocks only if the server takes no data. Unlike TLS's own Close, the socket's sends nothing.
	spare := context.AfterFunc(overdue, func() { _ = Socket(conn).Close() })
	// Any context but Background itself also ends the watch on an unfinished query's.
	_ = conn.Close(context.WithoutCancel(overdue))
	if !spare() {
		return false
	}
	select {
	case <-conn.CleanupDone():
		return true
	case <-overdue.Done():
		return false
	}
}

// DrainTime is how long pgconn waits for the backend of an interrupted query to end.
const DrainTime = 15 * time.Second

// drainCheck is how often closeAfterCancel interrupts the socket.
const drainCheck = 50 * time.Millisecond

// closeAfterCancel closes the socket once pgconn's cancel request is out, or at the deadline. If it
// closed sooner, PgBouncer would forget the session's cancel key, and the statement would run on.
//
// pgconn does not say when the request is out. But it then sets a deadline and drains the
// socket, and that ends as soon as the deadline is moved to the present.
func closeAfterCancel(conn Conn, deadline time.Time) {
	socket := Socket(conn)
	defer socket.Close()
	for time.Now().Before(deadline) {
		_ = socket.SetDeadline(time.Now()) // It fails only on a closed socket.
		select {
		case <-conn.CleanupDone():
			return
		case <-time.After(drainCheck):
		}
	}
}

// awaitHangUp reports whether the server ends the session before ctx ends. pgconn itself only
// starts to listen once its cancel request has been answered, which may be never.
func awaitHangUp(ctx context.Context, conn Conn) bool {
	stream := conn.Conn()
	_ = stream.SetDeadline(time.Time{})
	drained := make(chan error, 1)
	go func() { drained <- drain(stream) }()
	select {
	case err := <-drained:
		if !errors.Is(err, net.ErrClosed) {
			return true
		}
	case <-ctx.Done():
	}
	// This side may have closed the socket: pgconn, or a cancellation that got no answer.
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// drain reads a session to its end. It sends Terminate only once the statement has answered,
// because PgBouncer forgets the cancel key at a Terminate too.
func drain(stream net.Conn) error {
	if _, err := stream.Read(make([]byte, 1)); err != nil {
		return err
	}
	_, _ = stream.Write([]byte{'X', 0, 0, 0, 4}) // After an error here, the read fails too.
	_, err := io.Copy(io.Discard, stream)
	return err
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
