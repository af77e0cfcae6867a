package fakepg

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// DSN is the connection string for a [Server]. More keywords can follow it.
const DSN = "host=127.0.0.1 user=test dbname=test sslmode=disable "

// Behaviour is how a [Server] acts. The zero value answers everything at once.
type Behaviour struct {
	DialTime time.Duration // of a session
	DialErr  error
	PingTime time.Duration
	// DeafToCancels leaves the socket of a cancel request open and unanswered.
	DeafToCancels bool
}

// Counts is what a [Server] has seen. Cancel requests are not sessions.
type Counts struct {
	Dials, Open, PeakOpen     int
	Pings, Pinging, PeakPings int
	Cancels                   int
}

// A Server is safe for concurrent use, and its zero value is ready. Any
// statement succeeds; "begin", "commit" and "rollback" have their effect,
// "select pg_sleep(seconds)" takes that long, and "hang" is never answered.
type Server struct {
	mu        sync.Mutex
	behaviour Behaviour
	counts    Counts
	silentTo  int // sessions up to this number answer nothing
}

// Wire makes config dial s.
func (s *Server) Wire(config *pgconn.Config) { config.DialFunc = s.Dial }

// Set changes the behaviour from now on.
func (s *Server) Set(b Behaviour) { s.locked(func() { s.behaviour = b }) }

// SilenceOpen makes the open sessions read on, but never answer or hang up again.
func (s *Server) SilenceOpen() { s.locked(func() { s.silentTo = s.counts.Dials }) }

// Counts returns the present counts.
func (s *Server) Counts() (c Counts) {
	s.locked(func() { c = s.counts })
	return c
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Dial is a [pgconn.DialFunc].
func (s *Server) Dial(ctx context.Context, network, _ string) (net.Conn, error) {
	var (
		b      Behaviour
		number int
	)
	// pgconn sends a cancel request to the remote address of the session's pipe.
	isCancel := network == "pipe"
	s.locked(func() {
		if b = s.behaviour; isCancel {
			s.counts.Cancels++
		} else {
			s.counts.Dials++
			number = s.counts.Dials
		}
	})
	if !isCancel && b.DialTime > 0 {
		select {
		case <-time.After(b.DialTime):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if b.DialErr != nil {
		return nil, b.DialErr
	}
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		backend := pgproto3.NewBackend(server, server)
		_, err := backend.ReceiveStartupMessage()
		switch {
		case err != nil:
		case !isCancel:
			s.serve(backend, number)
		case b.DeafToCancels:
			_, _ = io.Copy(io.Discard, server)
		}
	}()
	return client, nil
}

func (s *Server) serve(backend *pgproto3.Backend, number int) {
	s.locked(func() {
		s.counts.Open++
		s.counts.PeakOpen = max(s.counts.PeakOpen, s.counts.Open)
	})
	defer s.locked(func() { s.counts.Open-- })
	backend.Send(&pgproto3.AuthenticationOk{})
	backend.Send(&pgproto3.BackendKeyData{ProcessID: uint32(number), SecretKey: []byte("four")})
	status := pgproto3.ReadyForQuery{TxStatus: 'I'}
	backend.Send(&status)

	for backend.Flush() == nil {
		message, err := backend.Receive()
		if err != nil {
			return
		}
		var silent bool
		s.locked(func() { silent = number <= s.silentTo })
		query, isQuery := message.(*pgproto3.Query)
		switch {
		case silent:
			continue
		case !isQuery:
			return
		}
		var seconds float64
		if _, err := fmt.Sscanf(query.String, "select pg_sleep(%f)", &seconds); err == nil {
			time.Sleep(time.Duration(seconds * float64(time.Second)))
		}
		switch query.String {
		case "hang":
			continue
		case "begin":
			status.TxStatus = 'T'
		case "commit", "rollback":
			status.TxStatus = 'I'
		case "-- ping":
			s.ping()
			backend.Send(&pgproto3.EmptyQueryResponse{})
			backend.Send(&status)
			continue
		}
		backend.Send(&pgproto3.CommandComplete{CommandTag: []byte("OK")})
		backend.Send(&status)
	}
}

func (s *Server) ping() {
	var takes time.Duration
	s.locked(func() {
		takes = s.behaviour.PingTime
		s.counts.Pings++
		s.counts.Pinging++
		s.counts.PeakPings = max(s.counts.PeakPings, s.counts.Pinging)
	})
	time.Sleep(takes)
	s.locked(func() { s.counts.Pinging-- })
}
