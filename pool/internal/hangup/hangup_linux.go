package hangup

import (
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// A Watcher watches any number of sockets with one epoll descriptor and one
// goroutine, and has neither while it watches none. Its zero value is ready.
type Watcher struct {
	mu       sync.Mutex
	epoll    *os.File
	epollFD  int
	lastID   int32
	handlers map[int32]func()
}

// Watch calls hungUp once, on the watcher's goroutine, when conn's peer hangs
// up. It may still do so just after stop, which does not wait. A conn that has
// no socket, or that the kernel will not watch, is never reported. Nor is
// any in a synctest bubble.
func (w *Watcher) Watch(conn net.Conn, hungUp func()) (stop func()) {
	socket := socketOf(conn)
	if socket == nil || inBubble() {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.epoll == nil && !w.start() {
		return func() {}
	}
	for w.lastID++; w.handlers[w.lastID] != nil; w.lastID++ {
	}
	id := w.lastID
	w.handlers[id] = hungUp
	w.control(socket, syscall.EPOLL_CTL_ADD, id)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.control(socket, syscall.EPOLL_CTL_DEL, id)
		if delete(w.handlers, id); len(w.handlers) == 0 {
			_ = w.epoll.Close() // ends the goroutine
			w.epoll = nil
		}
	}
}

// inBubble reports whether the caller is in a bubble of testing/synctest, whose clock alone has no
// monotonic reading. Time stands still there while a goroutine waits for the network, so the
// watcher's goroutine would make a program's tests sleep for ever.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the monotonic reading.
}

// socketOf looks through TLS, and any other wrapper that has a NetConn method.
func socketOf(conn net.Conn) syscall.RawConn {
	for {
		switch c := conn.(type) {
		case syscall.Conn:
			socket, _ := c.SyscallConn()
			return socket
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return nil
		}
	}
}

// control ignores errors: a closed socket has left the epoll set by itself.
func (w *Watcher) control(socket syscall.RawConn, op int, id int32) {
	_ = socket.Control(func(fd uintptr) {
		event := syscall.EpollEvent{Events: syscall.EPOLLRDHUP | syscall.EPOLLONESHOT, Fd: id}
		_ = syscall.EpollCtl(w.epollFD, op, int(fd), &event)
	})
}

func (w *Watcher) start() bool {
	fd, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return false
	}
	// Go's own poller then does the waiting, and no thread is tied up.
	_ = syscall.SetNonblock(fd, true)
	w.epoll, w.epollFD, w.handlers = os.NewFile(uintptr(fd), "hangups"), fd, map[int32]func(){}
	go w.run(w.epoll)
	return true
}

func (w *Watcher) run(epoll *os.File) {
	raw, err := epoll.SyscallConn()
	var events [64]syscall.EpollEvent
	for err == nil {
		n := 0
		err = raw.Read(func(fd uintptr) bool {
			n, _ = syscall.EpollWait(int(fd), events[:], 0)
			return n != 0
		})
		// Outside Read, which Close waits for: a handler may need a lock that Close's caller holds.
		for _, event := range events[:max(n, 0)] {
			w.mu.Lock()
			hungUp := w.handlers[event.Fd]
			w.mu.Unlock()
			if hungUp != nil {
				hungUp()
			}
		}
	}
}
