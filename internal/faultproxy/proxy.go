package faultproxy

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// admission is what becomes of a new connection.
type admission int

const (
	forward admission = iota
	refuse
	ignore
)

// A Proxy forwards connections to a target. Its methods are safe for
// concurrent use.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup
	latency  atomic.Int64 // a time.Duration
	tally    tally

	mu        sync.Mutex
	target    string
	admission admission
	dialDelay time.Duration
	links     map[*link]struct{}
	closed    bool
}

// New is [Start] for one test, which closes the proxy when it ends.
func New(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p, err := Start(target)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Start listens on a free loopback port and forwards to target, a host:port.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("faultproxy: %w", err)
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the host:port that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close cuts every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.locked(func() { p.closed = true })
	p.listener.Close()
	p.Cut()
	p.running.Wait()
}

// Refuse resets new connections until Restore. They are accepted first, so that
// they can be counted: the client sees ECONNRESET and not ECONNREFUSED. Open
// connections go on working; add Cut for an outage.
func (p *Proxy) Refuse() { p.locked(func() { p.admission = refuse }) }

// SilenceOpen makes the open connections carry nothing ever again, not even a
// hang-up, as when a NAT forgets them. New connections work. The server keeps
// its side of each until Cut.
func (p *Proxy) SilenceOpen() { p.locked(p.silenceLinks) }

// SilenceAll is SilenceOpen, and until Restore new connections are silent too.
func (p *Proxy) SilenceAll() {
	p.locked(func() {
		p.admission = ignore
		p.silenceLinks()
	})
}

// Restore lets new connections through again. Silent ones stay silent.
func (p *Proxy) Restore() { p.locked(func() { p.admission = forward }) }

// Cut resets both sides of every open connection, silent ones included.
func (p *Proxy) Cut() {
	p.locked(func() {
		for l := range p.links {
			l.cut()
		}
	})
}

// SetTarget sends new connections to another host:port.
func (p *Proxy) SetTarget(target string) { p.locked(func() { p.target = target }) }

// SetDialDelay holds each new connection for d before it reaches the target.
func (p *Proxy) SetDialDelay(d time.Duration) { p.locked(func() { p.dialDelay = d }) }

// SetLatency adds roundTrip to every exchange, half in each direction.
func (p *Proxy) SetLatency(roundTrip time.Duration) { p.latency.Store(int64(roundTrip)) }

func (p *Proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *Proxy) silenceLinks() {
	for l := range p.links {
		l.silent.Store(true)
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.admit(client)
	}
}

func (p *Proxy) admit(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		client.Close()
		return
	}
	l := newLink(p, client, p.admission)
	p.links[l] = struct{}{}
	target, delay := p.target, p.dialDelay
	p.running.Go(func() {
		l.run(target, delay)
		p.locked(func() { delete(p.links, l) })
	})
}
