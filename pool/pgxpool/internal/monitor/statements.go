package monitor

import (
	"bytes"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/sqltext"
)

// pgx does not say which statements a program has prepared, or when it drops them all.
// It sends each of those requests in a write of its own, so a write's first message shows them.

const deallocateAll = "deallocate all\x00"

// statements is what the monitor knows of a session's prepared statements. Only the connection's holder touches it.
type statements struct {
	lookalikes    map[string]bool
	deallocations int
}

func (s *statements) noteWrite(b []byte) {
	if len(b) <= headerSize {
		return
	}
	switch body := b[headerSize:]; b[0] {
	case 'P': // Parse
		name, _, _ := bytes.Cut(body, []byte{0})
		if sqltext.Shareable(string(name)) {
			if s.lookalikes == nil {
				s.lookalikes = map[string]bool{}
			}
			s.lookalikes[string(name)] = true
		}
	case 'Q': // Query
		if string(body) == deallocateAll {
			s.deallocations++
		}
	}
}

// IsStatementName reports whether text that looks like a statement, such as "select user", has been prepared as the name of one.
func (m *Monitor) IsStatementName(text string) bool { return m.statements.lookalikes[text] }

// Deallocations counts the calls of pgx's DeallocateAll.
func (m *Monitor) Deallocations() int { return m.statements.deallocations }
