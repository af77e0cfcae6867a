package fakepg

import (
	"crypto/tls"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// DSN is the connection string for a [Server]. More keywords can follow it.
const DSN = "host=127.0.0.1 user=test dbname=test sslmode=disable "

// Behaviour is how a [Server] acts. The zero value answers everything at once.
type Behaviour struct {
	// RoundTrip delays each request. A cancel request takes two, and so does a dial
	// that the server turns away. One that works takes a third, to authenticate.
	RoundTrip time.Duration
	// Jitter is the most that is added to a round trip, at random.
	Jitter time.Duration
	// DialTime is added to a session's dial.
	DialTime time.Duration
	PingTime time.Duration

	// DialErr fails dials, those of cancel requests too.
	DialErr error
	// Dark loses the first packet of a dial, which is repeated as Linux does.
	Dark bool
	// RefuseShare of the sessions' dials are refused, at random.
	RefuseShare float64
	// With MaxSessions above zero, further sessions get FullError, by default 53300.
	MaxSessions int
	FullError   *pgproto3.ErrorResponse
	// With TLS set, sessions without it get 28000.
	TLS *tls.Config

	// With Cores above zero, a statement that begins while more are running is slower in proportion.
	Cores int
	// Locked keeps the statements of [Read] and [Write] from finishing.
	Locked bool
	// Paused keeps pings from finishing as well, like a paused PgBouncer.
	Paused bool
	// ReadOnly is default_transaction_read_only, for all sessions.
	ReadOnly bool

	// NoCancelKey leaves BackendKeyData out of a session's start, as some proxies do.
	NoCancelKey bool
	// DeafToCancels leaves the socket of a cancel request open and unanswered.
	DeafToCancels bool
	// DropCancels closes that socket as usual, but cancels nothing.
	DropCancels bool
}

// Counts is what a [Server] has seen. Cancel requests are not sessions. As on a
// real server, a session whose client has left stays open until its statement ends.
type Counts struct {
	Dials, Open, PeakOpen     int
	Pings, Pinging, PeakPings int
	Cancels                   int
}

// A Server is safe for concurrent use, and its zero value is ready. Any
// statement succeeds; "begin", "commit" and "rollback" have their effect, and
// "hang" is never answered. See also [Read], [Write] and [BeginSerializable].
type Server struct {
	// Seed decides what is random. Set it before the first dial.
	Seed uint64

	mu        sync.Mutex
	behaviour Behaviour
	counts    Counts
	random    *rand.Rand
	sessions  map[int]*session
	running   int // This many statements of Read and Write are under way.
	refusals  int // This many of the next dials are refused.
	silentTo  int // Sessions up to this number answer nothing.
	standbyTo int // Sessions up to this number are on a standby.
	closed    chan struct{}
}

// Wire makes config dial s.
func (s *Server) Wire(config *pgconn.Config) { config.DialFunc = s.Dial }

// Set changes the behaviour from now on.
func (s *Server) Set(b Behaviour) {
	s.locked(func() {
		s.behaviour = b
		for _, session := range s.sessions {
			session.wake()
		}
	})
}

// RefuseNext has the next n dials of sessions refused.
func (s *Server) RefuseNext(n int) { s.locked(func() { s.refusals = n }) }

// SilenceOpen makes the open sessions read on, but never answer or hang up again.
func (s *Server) SilenceOpen() { s.locked(func() { s.silentTo = s.counts.Dials }) }

// DemoteOpen leaves the open sessions on a standby. New ones reach the new primary.
func (s *Server) DemoteOpen() { s.locked(func() { s.standbyTo = s.counts.Dials }) }

// KillOpen ends the open sessions with 57P01, but for the silent ones.
func (s *Server) KillOpen() {
	s.locked(func() {
		for _, session := range s.sessions {
			if session.number > s.silentTo {
				session.kill()
			}
		}
	})
}

// Close ends every session and dial, and refuses all further ones.
func (s *Server) Close() {
	s.locked(func() {
		close(s.closed)
		for _, session := range s.sessions {
			session.kill()
		}
	})
}

// Counts returns the present counts.
func (s *Server) Counts() (c Counts) {
	s.locked(func() { c = s.counts })
	return c
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil {
		s.sessions, s.closed, s.random = map[int]*session{}, make(chan struct{}), rand.New(rand.NewPCG(s.Seed, 0))
	}
	f()
}

func (s *Server) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// roundTrip draws the time of one. The caller holds the lock.
func (s *Server) roundTrip() time.Duration {
	if s.behaviour.Jitter <= 0 {
		return s.behaviour.RoundTrip
	}
	return s.behaviour.RoundTrip + time.Duration(s.random.Int64N(int64(s.behaviour.Jitter)))
}
