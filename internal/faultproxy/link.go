package faultproxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// cancelRequestCode follows the length in PostgreSQL's CancelRequest.
	cancelRequestCode = 80877102

	// refusalGrace is how long a refused client has to say what it came for.
	refusalGrace = 20 * time.Millisecond

	chunksInFlight = 64
)

// A link is one client's connection and the proxy's own to the target.
type link struct {
	proxy     *Proxy
	client    net.Conn
	admission admission

	ctx    context.Context // done once the link is cut or over
	cancel context.CancelFunc

	silent      atomic.Bool
	clientSpoke atomic.Bool // since the server last did

	identify sync.Once
	session  bool // not a cancel request; set under identify
	leave    sync.Once
}

// A chunk is one read on its way to the other side. No data means a hang-up.
type chunk struct {
	data []byte
	due  time.Time
}

func newLink(p *Proxy, client net.Conn, admission admission) *link {
	l := &link{proxy: p, client: client, admission: admission}
	l.silent.Store(admission == ignore)
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) cut() {
	l.cancel()
	l.countClosed()
	reset(l.client)
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if already closed
	}
	conn.Close()
}

// run returns when both sides have hung up or the link is cut.
func (l *link) run(target string, dialDelay time.Duration) {
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer l.cancel()

	toServer := make(chan chunk, chunksInFlight)
	pumps.Go(func() {
		l.read(l.client, toServer, l.sawRequest)
		l.countClosed()
		if l.silent.Load() {
			l.client.Close()
		}
	})

	switch l.admission {
	case refuse:
		select {
		case <-toServer:
		case <-time.After(refusalGrace):
		}
		l.cut()
	case ignore:
		l.write(nil, toServer)
		l.client.Close()
	case forward:
		l.sleepUntil(time.Now().Add(dialDelay))
		l.forward(target, toServer)
	}
}

func (l *link) forward(target string, toServer <-chan chunk) {
	defer l.client.Close()
	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", target)
	if err != nil {
		if l.silent.Load() {
			l.write(nil, toServer)
		}
		l.cut()
		return
	}
	defer server.Close()
	stop := context.AfterFunc(l.ctx, func() { reset(server) })
	defer stop()

	var pumps sync.WaitGroup
	toClient := make(chan chunk, chunksInFlight)
	pumps.Go(func() { l.read(server, toClient, l.sawReply) })
	pumps.Go(func() { l.write(server, toServer) })
	l.write(l.client, toClient)
	if !l.silent.Load() {
		// A server that has hung up reads no more either.
		l.client.Close()
	}
	pumps.Wait()
}

// read queues what from sends, and then its hang-up.
func (l *link) read(from net.Conn, queue chan<- chunk, saw func([]byte)) {
	buffer := make([]byte, 32<<10)
	for {
		n, _ := from.Read(buffer) // on TCP, an error comes with no data
		if n > 0 {
			saw(buffer[:n])
		}
		oneWay := time.Duration(l.proxy.latency.Load()) / 2
		select {
		case queue <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(oneWay)}:
		case <-l.ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

// write delivers each chunk when it is due, up to the hang-up. A silent link
// drops them, and so never touches to.
func (l *link) write(to net.Conn, queue <-chan chunk) {
	for {
		var c chunk
		select {
		case c = <-queue:
		case <-l.ctx.Done():
			return
		}
		l.sleepUntil(c.due)
		hangUp := len(c.data) == 0
		// A failed write shows as a hang-up to the reader of the same socket.
		switch {
		case l.silent.Load():
		case !hangUp:
			_, _ = to.Write(c.data)
		case to == l.client:
			l.countClosed()
		default:
			_ = to.(*net.TCPConn).CloseWrite()
		}
		if hangUp {
			return
		}
	}
}

func (l *link) sleepUntil(t time.Time) {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-l.ctx.Done():
		}
	}
}

func (l *link) sawRequest(data []byte) {
	l.countDial(data)
	l.clientSpoke.Store(true)
}

func (l *link) sawReply([]byte) {
	l.countDial(nil)
	if l.clientSpoke.Swap(false) && !l.silent.Load() {
		l.proxy.tally.update(func(c *Counts) { c.RoundTrips++ })
	}
}

// countDial counts the link, once, by the first thing that its client sent.
func (l *link) countDial(first []byte) {
	l.identify.Do(func() {
		l.session = len(first) < 8 || binary.BigEndian.Uint32(first[4:]) != cancelRequestCode
		l.proxy.tally.update(func(c *Counts) {
			if !l.session {
				c.Cancels++
				return
			}
			c.Dials++
			if l.admission != refuse {
				c.Open++
			}
		})
	})
}

func (l *link) countClosed() {
	l.countDial(nil)
	l.leave.Do(func() {
		if l.session && l.admission != refuse {
			l.proxy.tally.update(func(c *Counts) { c.Open-- })
		}
	})
}
