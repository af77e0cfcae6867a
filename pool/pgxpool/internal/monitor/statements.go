package monitor

import (
	"bytes"
	"slices"
	"strings"
)

// pgx does not say which statements a program has prepared, or when it drops them.
// It sends each of those requests in a write of its own, so a write's first message shows them.

const deallocateAll = "deallocate all\x00"

// The names of statements that pgx's cache and package pipeline prepare begin so.
var cachePrefixes = [][]byte{[]byte("stmtcache_"), []byte("tidemark_"), []byte("tm_link_")}

// statements is what the monitor knows of a session's prepared statements. Only the connection's holder touches it.
type statements struct {
	texts         map[string]string // of the program's own, by name
	deallocations int

	// The last write has prepared this name, unless an error follows. It may have had a text before.
	unconfirmed string
	replaced    string
	wasKnown    bool
}

func (s *statements) noteWrite(b []byte) {
	// pgconn writes CopyData on a goroutine of its own, while the holder may be in noteError.
	if len(b) > 0 && b[0] == 'd' {
		return
	}
	s.unconfirmed = ""
	if len(b) <= headerSize {
		return
	}
	switch body := b[headerSize:]; b[0] {
	case 'P': // Parse
		s.noteParse(body)
	case 'C': // Close
		if name, _, _ := bytes.Cut(body[1:], []byte{0}); body[0] == 'S' {
			delete(s.texts, string(name))
		}
	case 'Q': // Query
		if string(body) == deallocateAll {
			s.deallocations++
		}
		s.noteQuery(body)
	}
}

// longestDeallocate leaves room for the longest name.
const longestDeallocate = 100

// noteQuery forgets the statements that a plain DEALLOCATE or DISCARD ALL drops, or their texts would pile up.
func (s *statements) noteQuery(body []byte) {
	if len(s.texts) == 0 || len(body) > longestDeallocate || body[0] != 'd' && body[0] != 'D' {
		return
	}
	words := strings.Fields(strings.TrimRight(string(body), "; \n\x00"))
	isDeallocate, name := strings.EqualFold(words[0], "deallocate"), words[len(words)-1]
	switch {
	case !isDeallocate && !strings.EqualFold(words[0], "discard"):
	case strings.EqualFold(name, "all"):
		clear(s.texts)
	case isDeallocate && name[0] == '"':
		delete(s.texts, strings.Trim(name, `"`))
	case isDeallocate:
		delete(s.texts, strings.ToLower(name))
	}
}

func (s *statements) noteParse(body []byte) {
	name, rest, _ := bytes.Cut(body, []byte{0})
	if len(name) == 0 || slices.ContainsFunc(cachePrefixes, func(prefix []byte) bool { return bytes.HasPrefix(name, prefix) }) {
		return
	}
	if s.texts == nil {
		s.texts = map[string]string{}
	}
	text, _, _ := bytes.Cut(rest, []byte{0})
	s.unconfirmed = string(name)
	s.replaced, s.wasKnown = s.texts[s.unconfirmed]
	s.texts[s.unconfirmed] = string(text)
}

// noteError undoes a Parse that the server has refused.
func (s *statements) noteError() {
	switch {
	case s.unconfirmed == "":
	case s.wasKnown:
		s.texts[s.unconfirmed] = s.replaced
	default:
		delete(s.texts, s.unconfirmed)
	}
}

// StatementNamed returns the text that the program has prepared under a name, if any.
func (m *Monitor) StatementNamed(name string) (text string, found bool) {
	text, found = m.statements.texts[name]
	return text, found
}

// HasPrepared reports whether the program has prepared the text, under any name.
func (m *Monitor) HasPrepared(text string) bool {
	for _, prepared := range m.statements.texts {
		if prepared == text {
			return true
		}
	}
	return false
}

// Deallocations counts the calls of pgx's DeallocateAll.
func (m *Monitor) Deallocations() int { return m.statements.deallocations }
