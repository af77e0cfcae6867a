package fakepg

import (
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pipeNetwork is in a pipe's address. pgconn dials it for a cancel request.
const pipeNetwork = "pipe"

type pipeAddr string

func (pipeAddr) Network() string  { return pipeNetwork }
func (a pipeAddr) String() string { return string(a) }

// An end is one end of a connection in memory. Unlike with net.Pipe, and as with
// TCP, a write does not wait for a peer that is busy with a statement.
type end struct {
	peer *end
	addr pipeAddr

	changed       *sync.Cond // Both ends share its mutex.
	inbox         []byte
	closed        bool
	readDeadline  time.Time
	writeDeadline time.Time
	timer         *time.Timer
}

func newPipe(address string) (client, server *end) {
	mu := new(sync.Mutex)
	client = &end{addr: pipeAddr(address), changed: sync.NewCond(mu)}
	server = &end{addr: pipeAddr(address), changed: sync.NewCond(mu), peer: client}
	client.peer = server
	return client, server
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (e *end) Read(b []byte) (int, error) {
	e.changed.L.Lock()
	defer e.changed.L.Unlock()
	for ; ; e.changed.Wait() {
		switch {
		case e.closed:
			return 0, net.ErrClosed
		case passed(e.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case len(e.inbox) > 0:
			n := copy(b, e.inbox)
			e.inbox = e.inbox[:copy(e.inbox, e.inbox[n:])]
			return n, nil
		case e.peer.closed:
			return 0, io.EOF
		}
	}
}

func (e *end) Write(b []byte) (int, error) {
	e.changed.L.Lock()
	defer e.changed.L.Unlock()
	switch {
	case e.closed:
		return 0, net.ErrClosed
	case passed(e.writeDeadline):
		return 0, os.ErrDeadlineExceeded
	}
	e.peer.inbox = append(e.peer.inbox, b...)
	e.peer.changed.Broadcast()
	return len(b), nil
}

// update changes e, and has whoever reads from either end look again.
func (e *end) update(change func()) error {
	e.changed.L.Lock()
	defer e.changed.L.Unlock()
	change()
	e.changed.Broadcast()
	e.peer.changed.Broadcast()
	return nil
}

func (e *end) Close() error {
	return e.update(func() {
		e.closed = true
		e.setReadDeadline(time.Time{})
	})
}

func (e *end) setReadDeadline(t time.Time) {
	if e.timer != nil {
		e.timer.Stop()
	}
	if e.readDeadline = t; !t.IsZero() && !passed(t) {
		e.timer = time.AfterFunc(time.Until(t), func() { _ = e.update(func() {}) })
	}
}

func (e *end) SetDeadline(t time.Time) error {
	return e.update(func() {
		e.writeDeadline = t
		e.setReadDeadline(t)
	})
}

func (e *end) SetReadDeadline(t time.Time) error  { return e.update(func() { e.setReadDeadline(t) }) }
func (e *end) SetWriteDeadline(t time.Time) error { return e.update(func() { e.writeDeadline = t }) }
func (e *end) LocalAddr() net.Addr                { return e.addr }
func (e *end) RemoteAddr() net.Addr               { return e.addr }
