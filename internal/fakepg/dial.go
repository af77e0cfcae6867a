package fakepg

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// ErrRefused is the error of a dial to a port on which nobody listens.
var ErrRefused error = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// Linux repeats a lost SYN after pauses that double from a second, and gives up after this one.
const lastSynPause = 64 * time.Second

// Dial is a [pgconn.DialFunc].
func (s *Server) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	var (
		b       Behaviour
		number  int
		takes   time.Duration
		refused bool
	)
	s.locked(func() {
		if b, takes = s.behaviour, s.roundTrip(); network == pipeNetwork {
			s.counts.Cancels++
			return
		}
		s.counts.Dials++
		number, takes = s.counts.Dials, takes+b.DialTime
		refused = s.refusals > 0 || b.RefuseShare > 0 && s.random.Float64() < b.RefuseShare
		s.refusals = max(s.refusals-1, 0)
	})
	for pause := time.Second; b.Dark; pause *= 2 {
		if pause > lastSynPause {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ETIMEDOUT}
		}
		if err := s.sleep(ctx, pause); err != nil {
			return nil, err
		}
		s.locked(func() { b = s.behaviour })
	}
	if err := cmp.Or(s.sleep(ctx, takes), b.DialErr); err != nil {
		return nil, err
	}
	if refused {
		return nil, ErrRefused
	}
	client, server := newPipe(address)
	go s.accept(server, number, b)
	return client, nil
}

func (s *Server) sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-s.closed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.isClosed() {
		return ErrRefused
	}
	return nil
}

// accept serves a new connection, which is a session or a cancel request.
func (s *Server) accept(socket *end, number int, b Behaviour) {
	defer socket.Close()
	backend := pgproto3.NewBackend(socket, socket)
	message, err := backend.ReceiveStartupMessage()
	_, secure := message.(*pgproto3.SSLRequest)
	if secure && b.TLS != nil {
		_, _ = socket.Write([]byte("S")) // The next read fails if this does.
		conn := tls.Server(socket, b.TLS)
		backend = pgproto3.NewBackend(conn, conn)
		message, err = backend.ReceiveStartupMessage()
	}
	if err != nil || s.sleep(context.Background(), b.RoundTrip) != nil {
		return
	}
	switch message := message.(type) {
	case *pgproto3.CancelRequest:
		if b.DeafToCancels {
			_, _ = io.Copy(io.Discard, socket)
		} else if !b.DropCancels {
			s.cancel(int(message.ProcessID))
		}
	case *pgproto3.StartupMessage:
		session := &session{server: s, number: number, socket: socket, backend: backend, woken: make(chan struct{}, 1)}
		if refusal := s.admit(session, secure); refusal != nil {
			backend.Send(refusal)
			_ = backend.Flush() // The connection ends either way.
			return
		}
		defer s.locked(func() {
			s.counts.Open--
			delete(s.sessions, number)
		})
		session.serve(!b.NoCancelKey)
	}
}

func (s *Server) admit(session *session, secure bool) (refusal *pgproto3.ErrorResponse) {
	s.locked(func() {
		switch b := &s.behaviour; {
		case s.isClosed():
			refusal = terminated
		case b.TLS != nil && !secure:
			refusal = notEncrypted
		case b.MaxSessions > 0 && s.counts.Open >= b.MaxSessions:
			refusal = cmp.Or(b.FullError, tooManyClients)
		default:
			s.sessions[session.number] = session
			s.counts.Open++
			s.counts.PeakOpen = max(s.counts.PeakOpen, s.counts.Open)
		}
	})
	return refusal
}

// cancel stops a session's statement. A request that overtakes its statement is dropped.
func (s *Server) cancel(number int) {
	s.locked(func() {
		if session := s.sessions[number]; session != nil && passed(session.began) {
			session.cancelled = true
			session.wake()
		}
	})
}
