package sqlhandle

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// statements holds the driver's statements of one connection. All but markEnded
// is for the connection's holder.
type statements struct {
	byQuery map[string][]*preparation
	count   int
	loans   uint64
	private []*stmt       // those of the present loan alone
	due     []driver.Stmt // to be closed before the next loan

	untidy atomic.Bool // there is something in due or ended
	mu     sync.Mutex
	ended  []*group
}

// A preparation is a group's statement on one connection.
type preparation struct {
	group    *group
	raw      driver.Stmt
	at       sequence // when the server saw the text
	lastLoan uint64
}

// find returns the driver's statement for g, or nil.
func (s *statements) find(g *group) driver.Stmt {
	for _, p := range s.byQuery[g.query] {
		if p.group == g {
			p.lastLoan = s.loans
			return p.raw
		}
	}
	return nil
}

func (s *statements) add(g *group, raw driver.Stmt) {
	p := &preparation{group: g, raw: raw, at: nextSequence(), lastLoan: s.loans}
	for _, twin := range s.byQuery[g.query] {
		p.at = min(p.at, twin.at) // pgx has returned the twin's
	}
	if s.byQuery == nil {
		s.byQuery = map[string][]*preparation{}
	}
	s.byQuery[g.query] = append(s.byQuery[g.query], p)
	s.count++
	g.setPrepared(s, true)
}

// remove takes out the preparations of query that match, and returns their statements.
func (s *statements) remove(query string, match func(*preparation) bool) (removed []driver.Stmt) {
	rest := slices.DeleteFunc(s.byQuery[query], func(p *preparation) bool {
		if !match(p) {
			return false
		}
		p.group.setPrepared(s, false)
		removed = append(removed, p.raw)
		return true
	})
	if s.count -= len(removed); len(rest) > 0 {
		s.byQuery[query] = rest
	} else {
		delete(s.byQuery, query)
	}
	return removed
}

func (s *statements) removeGroup(g *group) {
	s.due = append(s.due, s.remove(g.query, func(p *preparation) bool { return p.group == g })...)
}

func (s *statements) markEnded(g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = append(s.ended, g)
	s.untidy.Store(true)
}

// endLoan ends the statements that outlive their loan, as those of Conn.PrepareContext
// can, and the coldest of the groups' beyond the bound.
func (s *statements) endLoan(bound int) {
	s.loans++
	for _, private := range s.private {
		s.due = append(s.due, private.raw)
		private.raw = nil
	}
	s.private = slices.Delete(s.private, 0, len(s.private))
	if s.count > bound {
		for _, p := range s.coldestFirst()[:s.count-bound] {
			s.removeGroup(p.group)
		}
	}
	if len(s.due) > 0 {
		s.untidy.Store(true)
	}
}

func (s *statements) coldestFirst() (all []*preparation) {
	for _, twins := range s.byQuery {
		all = append(all, twins...)
	}
	slices.SortFunc(all, func(a, b *preparation) int { return cmp.Compare(a.lastLoan, b.lastLoan) })
	return all
}

// closeDue closes the statements that have ended. Its error says that the connection
// is bad; a statement that the server had forgotten already is no loss.
func (s *statements) closeDue() (bad error) {
	s.mu.Lock()
	ended := s.ended
	s.ended = nil
	s.untidy.Store(false)
	s.mu.Unlock()
	for _, g := range ended {
		s.removeGroup(g)
	}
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
