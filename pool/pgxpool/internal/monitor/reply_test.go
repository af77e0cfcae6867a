package monitor

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

// encode turns steps into the server's messages: "!" is an error, a single letter
// is ReadyForQuery with that status, and anything else a row and a command tag.
func encode(t *testing.T, steps string) (stream []byte) {
	for step := range strings.SplitSeq(steps, ",") {
		messages := []pgproto3.BackendMessage{
			&pgproto3.DataRow{Values: [][]byte{[]byte(strings.Repeat("Z\x00\x00\x00\x05I", 9))}},
			&pgproto3.CommandComplete{CommandTag: []byte(step)},
		}
		if step == "!" {
			messages = []pgproto3.BackendMessage{&pgproto3.ErrorResponse{Code: "57014"}}
		} else if len(step) == 1 {
			messages = []pgproto3.BackendMessage{&pgproto3.NoData{}, &pgproto3.ReadyForQuery{TxStatus: step[0]}}
		}
		for _, message := range messages {
			var err error
			if stream, err = message.Encode(stream); err != nil {
				t.Fatal(err)
			}
		}
	}
	return stream
}

func TestTrackerKnowsWhichRepliesMayAcknowledgeACommit(t *testing.T) {
	for steps, want := range map[string]bool{
		"I":                            false,
		"!,I":                          false,
		"SELECT 1,INSERT 0 1,!,I":      false,
		"INSERT 0 1,BEGIN,T":           false,
		"T,CALL,CREATE TABLE,T":        false,
		"T,ROLLBACK,I":                 false,
		"T,ROLLBACK,UPDATE 3,T":        false,
		"SELECT 1,I":                   true,
		"INSERT 0 12345678901234567,I": true,
		"CALL,BEGIN,T":                 true,
		"CREATE INDEX,!,I":             true,
		"COMMIT PREPARED,I":            true,
		"T,COMMIT,T":                   true,
		"T,COMMIT,!,I":                 true,
		"T,PREPARE TRANSACTION,I":      true,
		"T,ROLLBACK,DELETE 1,I":        true,
		"E,ROLLBACK,DO,BEGIN,T":        true,
	} {
		for _, piece := range []int{1, 2, 3, 7, 1000} {
			var (
				s       scanner
				tracker commitTracker
			)
			for rest := encode(t, steps); len(rest) > 0; {
				n, kind, body := s.scan(rest[:min(piece, len(rest))])
				tracker.observe(kind, body)
				rest = rest[n:]
			}
			if tracker.committed != want {
				t.Errorf("%s, in pieces of %d: got %v", steps, piece, tracker.committed)
			}
		}
	}
}
