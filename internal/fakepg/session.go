package fakepg

import (
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// BeginSerializable begins a transaction, which a standby refuses with 0A000.
const BeginSerializable = "begin isolation level serializable"

const (
	readPrefix  = "select after "
	writePrefix = "insert after "
	sleepPrefix = "select pg_sleep(" // as a program that also runs on PostgreSQL writes it
	ping        = "-- ping"
)

// Read returns a statement that takes d, and can be cancelled.
func Read(d time.Duration) string { return readPrefix + strconv.FormatInt(int64(d), 10) }

// Write is like [Read], but a read-only session refuses it with 25006.
func Write(d time.Duration) string { return writePrefix + strconv.FormatInt(int64(d), 10) }

var (
	terminated     = &pgproto3.ErrorResponse{Severity: "FATAL", Code: "57P01", Message: "terminated by the administrator"}
	tooManyClients = &pgproto3.ErrorResponse{Severity: "FATAL", Code: "53300", Message: "too many clients"}
	notEncrypted   = &pgproto3.ErrorResponse{Severity: "FATAL", Code: "28000", Message: "no entry for a session without encryption"}
	cancelled      = &pgproto3.ErrorResponse{Severity: "ERROR", Code: "57014", Message: "cancelled by the user"}
	readOnly       = &pgproto3.ErrorResponse{Severity: "ERROR", Code: "25006", Message: "cannot write in a read-only transaction"}
	onStandby      = &pgproto3.ErrorResponse{Severity: "ERROR", Code: "0A000", Message: "cannot use serializable mode in a hot standby"}
	completed      = &pgproto3.CommandComplete{CommandTag: []byte("OK")}
)

// A session is one backend, on a goroutine of its own.
type session struct {
	server  *Server
	number  int
	socket  *end
	backend *pgproto3.Backend
	status  pgproto3.ReadyForQuery
	timer   *time.Timer
	woken   chan struct{}

	// These are the two settings as the client was last told them.
	readOnly, standby bool

	// The server's lock guards the rest.
	began             time.Time // The latest statement reaches the server at this time.
	cancelled, killed bool
}

func (s *session) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// kill interrupts the session, whether it is idle or busy. The caller holds the server's lock.
func (s *session) kill() {
	s.killed = true
	s.wake()
	_ = s.socket.SetReadDeadline(time.Now()) // A pipe's never fails.
}

func (s *session) serve(giveCancelKey bool) {
	s.spend(0, func(*Behaviour) bool { return false }) // Authentication takes a round trip.
	s.backend.Send(&pgproto3.AuthenticationOk{})
	if giveCancelKey {
		s.backend.Send(&pgproto3.BackendKeyData{ProcessID: uint32(s.number), SecretKey: []byte("four")})
	}
	s.status.TxStatus = 'I'
	s.reportSettings()
	s.backend.Send(&s.status)
	for s.backend.Flush() == nil {
		message, err := s.backend.Receive()
		query, isQuery := message.(*pgproto3.Query)
		var reply pgproto3.BackendMessage
		silent, killed := s.state()
		if isQuery && !silent && query.String != "hang" {
			reply = s.run(query.String)
			silent, killed = s.state()
		}
		switch {
		case killed:
			s.backend.Send(terminated)
			_ = s.backend.Flush() // The session ends either way.
			return
		case err != nil, !isQuery && !silent:
			return
		case reply != nil && !silent:
			s.backend.Send(reply)
			s.backend.Send(&s.status)
		}
	}
}

func (s *session) state() (silent, killed bool) {
	s.server.locked(func() { silent, killed = s.number <= s.server.silentTo, s.killed })
	return silent, killed
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// reportSettings tells the client of those that have changed.
func (s *session) reportSettings() {
	wasReadOnly, wasStandby := s.readOnly, s.standby
	s.server.locked(func() { s.readOnly, s.standby = s.server.behaviour.ReadOnly, s.number <= s.server.standbyTo })
	if s.readOnly != wasReadOnly {
		s.backend.Send(&pgproto3.ParameterStatus{Name: "default_transaction_read_only", Value: onOff(s.readOnly)})
	}
	if s.standby != wasStandby {
		s.backend.Send(&pgproto3.ParameterStatus{Name: "in_hot_standby", Value: onOff(s.standby)})
	}
}

// run executes a statement, and returns the message that ends its result.
func (s *session) run(sql string) pgproto3.BackendMessage {
	s.reportSettings()
	var reply pgproto3.BackendMessage = completed
	switch isWrite := strings.HasPrefix(sql, writePrefix); {
	case isWrite && (s.readOnly || s.standby):
		reply = readOnly
	case isWrite || strings.HasPrefix(sql, readPrefix):
		work, _ := strconv.ParseInt(sql[len(readPrefix):], 10, 64) // Read and Write put a number there.
		return s.work(time.Duration(work))
	case strings.HasPrefix(sql, sleepPrefix):
		work, _ := time.ParseDuration(strings.TrimSuffix(sql[len(sleepPrefix):], ")") + "s") // Anything else takes no time.
		return s.work(work)
	case sql == ping:
		return s.ping()
	case sql == BeginSerializable && s.standby:
		reply = onStandby
	case sql == "begin", sql == BeginSerializable:
		s.status.TxStatus = 'T'
	case sql == "commit", sql == "rollback":
		s.status.TxStatus = 'I'
	case sql == "show transaction_read_only":
		s.backend.Send(&pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 1)})
		s.backend.Send(&pgproto3.DataRow{Values: [][]byte{[]byte(onOff(s.readOnly || s.standby))}})
	}
	s.spend(0, func(b *Behaviour) bool { return b.Paused })
	return reply
}

func (s *session) work(takes time.Duration) pgproto3.BackendMessage {
	server := s.server
	server.locked(func() {
		server.running++
		if cores := server.behaviour.Cores; cores > 0 && server.running > cores {
			takes = takes * time.Duration(server.running) / time.Duration(cores)
		}
	})
	defer server.locked(func() { server.running-- })
	if finished := s.spend(takes, func(b *Behaviour) bool { return b.Paused || b.Locked }); !finished {
		return cancelled
	}
	return completed
}

func (s *session) ping() pgproto3.BackendMessage {
	var takes time.Duration
	counts := &s.server.counts
	s.server.locked(func() {
		takes = s.server.behaviour.PingTime
		counts.Pings++
		counts.Pinging++
		counts.PeakPings = max(counts.PeakPings, counts.Pinging)
	})
	defer s.server.locked(func() { counts.Pinging-- })
	if finished := s.spend(takes, func(b *Behaviour) bool { return b.Paused }); !finished {
		return cancelled
	}
	return &pgproto3.EmptyQueryResponse{}
}

// spend waits for a round trip, for the statement's own time, and then for as
// long as it is blocked. A cancel request or a kill ends the wait early.
func (s *session) spend(takes time.Duration, blocked func(*Behaviour) bool) (finished bool) {
	s.server.locked(func() {
		delay := s.server.roundTrip()
		s.began, s.cancelled = time.Now().Add(delay), false
		takes += delay
	})
	if finished = takes == 0; !finished {
		if s.timer == nil {
			s.timer = time.NewTimer(takes)
		} else {
			s.timer.Reset(takes)
		}
		defer s.timer.Stop()
	}
	for {
		var stopped, waiting bool
		s.server.locked(func() { stopped, waiting = s.cancelled || s.killed, blocked(&s.server.behaviour) })
		switch {
		case stopped:
			return false
		case finished && !waiting:
			return true
		case finished:
			<-s.woken
			continue
		}
		select {
		case <-s.timer.C:
			finished = true
		case <-s.woken:
		}
	}
}
