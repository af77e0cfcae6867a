package monitor

import (
	"bytes"
	"encoding/binary"
)

// Types of the server's messages.
const (
	commandComplete      = 'C'
	dataRow              = 'D'
	errorResponse        = 'E'
	functionCallResponse = 'V'
	notification         = 'A'
	parameterStatus      = 'S'
	portalSuspended      = 's'
	readyForQuery        = 'Z'
)

const (
	headerSize = 5   // A message begins with its type and its length.
	idle       = 'I' // ReadyForQuery has this status outside a transaction.
)

// A scanner finds the messages in a stream that arrives in arbitrary pieces.
type scanner struct {
	head [32]byte // The message begins so. It is enough for the words of a command tag.
	seen int      // The message has had this many bytes.
}

// scan consumes b up to the end of the current message. If that lies in b, it
// returns the message's type and the beginning of its body. Otherwise kind is 0.
func (s *scanner) scan(b []byte) (n int, kind byte, body []byte) {
	if s.seen < len(s.head) {
		copy(s.head[s.seen:], b)
	}
	size := s.seen + len(b) + 1
	if size > headerSize {
		size = 1 + max(4, int(int32(binary.BigEndian.Uint32(s.head[1:]))))
	}
	if n = size - s.seen; n > len(b) || n < 0 { // An absurd length overflows a 32-bit int.
		s.seen += len(b)
		return len(b), 0, nil
	}
	s.seen = 0
	return n, s.head[0], s.head[headerSize:min(size, len(s.head))]
}

// A commitTracker follows the server's replies, to tell whether one reports the
// success of something that may have committed. Any statement can write, a
// SELECT too, so what counts is whether a transaction ended.
type commitTracker struct {
	inTransaction bool // The session is known to be inside BEGIN.
	// A statement outside BEGIN has succeeded. It commits at the end of the
	// reply, unless an error or a BEGIN follows.
	commitDue bool
	// The reply so far acknowledges a commit, or may do so.
	committed bool
}

func (t *commitTracker) observe(kind byte, body []byte) {
	switch kind {
	case commandComplete:
		t.observeTag(body)
	case portalSuspended, functionCallResponse:
		t.commitDue = t.commitDue || !t.inTransaction
	case errorResponse:
		t.commitDue = false
	case readyForQuery:
		t.inTransaction = len(body) == 1 && body[0] != idle
		t.committed = t.committed || t.commitDue && !t.inTransaction
		t.commitDue = false
	}
}

func (t *commitTracker) observeTag(tag []byte) {
	if end := bytes.IndexAny(tag, "\x000123456789"); end >= 0 {
		tag = bytes.TrimSuffix(tag[:end], []byte(" "))
	}
	switch string(tag) {
	case "BEGIN", "START TRANSACTION":
		t.inTransaction = true
	case "ROLLBACK": // ROLLBACK TO has this tag too, and ReadyForQuery then corrects the guess.
		t.inTransaction, t.commitDue = false, false
	case "COMMIT", "PREPARE TRANSACTION":
		t.inTransaction, t.committed = false, true
	case "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "FETCH", "MOVE", "SHOW", "SET", "SAVEPOINT", "RELEASE":
		t.commitDue = t.commitDue || !t.inTransaction
	default: // Outside BEGIN, a procedure or a statement such as CREATE INDEX can commit by itself.
		t.commitDue = t.commitDue || !t.inTransaction
		t.committed = t.committed || !t.inTransaction
	}
}
