package sqlhandle

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
)

// statements holds the driver's statements of one connection. It belongs to the connection's holder.
type statements struct {
	copies map[string]*stmtCopy // by query
	lent   []*stmt              // those that database/sql has in the present loan
	due    []driver.Stmt        // to be closed before the next loan
	loans  uint64               // that have ended

	registry    *registry // that of the copies; nil before the first
	seenChanges int64
}

// A stmtCopy is a statement that the connection keeps from loan to loan: see registry.go.
type stmtCopy struct {
	raw        driver.Stmt
	text       *text
	preparedAt int64
	lastLoan   uint64
}

// suits says whether the copy is sure to be no older than the Stmt that h is about to use.
func (c *stmtCopy) suits(h *handle) bool {
	// A transaction can use a Stmt that is newer than its loan.
	return c.preparedAt >= c.text.validFrom.Load() || !h.pinned && c.preparedAt > h.askedAt
}

// available returns the copy of query, unless the present loan has it already. Two
// Stmts can have rows open at once, which one statement of SQLite's cannot.
func (s *statements) available(query string) *stmtCopy {
	c := s.copies[query]
	if c == nil || c.lastLoan == s.loans {
		return nil
	}
	return c
}

// keep makes the statement of st the copy for t, unless there is one.
func (s *statements) keep(st *stmt, t *text) {
	if s.copies[t.query] != nil {
		return
	}
	if s.copies == nil {
		s.copies = map[string]*stmtCopy{}
	}
	st.kept = &stmtCopy{raw: st.raw, text: t, preparedAt: st.preparedAt, lastLoan: s.loans}
	s.copies[t.query] = st.kept
	s.registry = t.registry
}

func (s *statements) retire(c *stmtCopy) {
	delete(s.copies, c.text.query)
	s.due = append(s.due, c.raw)
}

// endLoan takes back the statements that are still open, as those of Conn.PrepareContext
// can be. It retires the coldest copies beyond the bound.
func (s *statements) endLoan(bound int) {
	s.loans++
	for _, st := range s.lent {
		if st.kept == nil {
			s.due = append(s.due, st.raw)
		} else if st.anchors == nil {
			st.kept.text.newest.Load().forget(st)
		}
		st.raw, st.kept = nil, nil
	}
	clear(s.lent)
	s.lent = s.lent[:0]

	if surplus := len(s.copies) - bound; surplus > 0 {
		coldestFirst := slices.SortedFunc(maps.Values(s.copies), func(a, b *stmtCopy) int { return cmp.Compare(a.lastLoan, b.lastLoan) })
		for _, c := range coldestFirst[:surplus] {
			s.retire(c)
		}
	}
}

// retireOutdated is for the time between loans. A copy that is older than every open Stmt cannot wait
// for its next use: pgx would use it, with its old types, for any query that has the same text.
func (s *statements) retireOutdated() {
	if s.registry == nil {
		return
	}
	changes := s.registry.changes.Load()
	if changes == s.seenChanges {
		return
	}
	s.seenChanges = changes
	for _, c := range s.copies {
		if c.preparedAt < c.text.keepFrom.Load() {
			s.retire(c)
		}
	}
}

// closeDue closes the statements that have ended. Its error says that the connection
// is bad; a statement that the server had forgotten already is no loss.
func (s *statements) closeDue() (bad error) {
	for len(s.due) > 0 {
		raw := s.due[0]
		s.due = s.due[1:] // first, or a panic in the driver would have it closed again
		if err := raw.Close(); errors.Is(err, driver.ErrBadConn) {
			bad = err
		}
	}
	s.due = nil
	return bad
}

func (s *statements) closeAll() {
	s.endLoan(0)
	_ = s.closeDue() // the connection is closed next, bad or not
}
