package fakeconn

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// The ways in which a server fails.
var (
	ErrRefused  = errors.New("fakeconn: connection refused")
	ErrPassword = errors.New("fakeconn: wrong password")
	ErrFull     = errors.New("fakeconn: too many connections")
	ErrKilled   = errors.New("fakeconn: connection reset")
)

// Behaviour says how a server treats what begins from now on. The zero value is
// healthy and instant.
type Behaviour struct {
	DialTime, PingTime, CloseTime time.Duration
	// DialErr fails each dial, after DialTime.
	DialErr error
	// MaxConns, unless zero, fails further dials with ErrFull.
	MaxConns int
}

// Counts are what a server has seen.
type Counts struct {
	Dials, Opened, Closed, Pings int
	// Dialing and Pinging are under way. Size adds the open and closing connections to Dialing.
	Dialing, Pinging, Size int
	PeakPinging, PeakSize  int
}

// Open counts the connections whose Close has not returned.
func (c Counts) Open() int { return c.Opened - c.Closed }

// A Server makes connections. It is safe for concurrent use.
type Server struct {
	tb testing.TB

	mu        sync.Mutex
	behaviour Behaviour
	counts    Counts
	open      map[*Conn]struct{}
}

// NewServer returns a server that reports misuse to tb.
func NewServer(tb testing.TB, b Behaviour) *Server {
	return &Server{tb: tb, behaviour: b, open: map[*Conn]struct{}{}}
}

// Wire fills in whichever of cfg's Dial, Close, Ping, Classify and Logger are not set.
func (s *Server) Wire(cfg pool.Config[*Conn]) pool.Config[*Conn] {
	if cfg.Dial == nil {
		cfg.Dial = s.Dial
	}
	if cfg.Close == nil {
		cfg.Close = (*Conn).Close
	}
	if cfg.Ping == nil {
		cfg.Ping = func(ctx context.Context, c *Conn) error { return c.Ping(ctx) }
	}
	if cfg.Classify == nil {
		cfg.Classify = classify
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return cfg
}

func classify(err error) pool.DialFailure {
	switch {
	case errors.Is(err, ErrPassword):
		return pool.DialPermanent
	case errors.Is(err, ErrFull):
		return pool.DialServerFull
	}
	return pool.DialTransient
}

// Set changes the server's behaviour.
func (s *Server) Set(b Behaviour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behaviour = b
}

// Counts returns what the server has seen so far.
func (s *Server) Counts() Counts {
	_, counts := s.note(func(*Counts) {})
	return counts
}

func (s *Server) note(change func(*Counts)) (Behaviour, Counts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.counts
	change(c)
	c.Size = c.Open() + c.Dialing
	c.PeakSize, c.PeakPinging = max(c.PeakSize, c.Size), max(c.PeakPinging, c.Pinging)
	return s.behaviour, *c
}

// Dial opens a connection.
func (s *Server) Dial(ctx context.Context) (conn *Conn, err error) {
	b, _ := s.note(func(c *Counts) { c.Dials++; c.Dialing++ })
	if err = sleep(ctx, b.DialTime, nil); err == nil {
		err = b.DialErr
	}
	s.note(func(c *Counts) {
		if c.Dialing--; err == nil && b.MaxConns > 0 && c.Open() >= b.MaxConns {
			err = ErrFull
		}
		if err == nil {
			c.Opened++
			conn = &Conn{ID: c.Opened, server: s, killed: make(chan struct{})}
			s.open[conn] = struct{}{}
		}
	})
	return conn, err
}

// Each calls f for every connection that is open now, such as [Conn.Kill].
func (s *Server) Each(f func(*Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.open {
		f(c)
	}
}

func sleep(ctx context.Context, d time.Duration, killed <-chan struct{}) error {
	if d == 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-killed:
		return ErrKilled
	case <-ctx.Done():
		return ctx.Err()
	}
}
