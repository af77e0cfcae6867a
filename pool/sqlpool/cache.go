package sqlpool

import (
	"database/sql/driver"
	"errors"
)

// A statementCache keeps one connection's statements from lease to lease.
//
// Closing a statement can take a round trip, and has no context. So the ones
// that it drops wait for tidy, in the check before the next lease.
type statementCache struct {
	capacity int
	byQuery  map[string]*cachedStatement
	dropped  []driver.Stmt
}

type cachedStatement struct {
	raw      driver.Stmt
	lastLoan uint64 // the last lease of the connection to use it
	taken    bool   // that lease has not closed it
}

// take returns query's statement, unless this loan has it open already: not
// every driver's can have two result sets at once.
func (c *statementCache) take(query string, loan uint64) *cachedStatement {
	s := c.byQuery[query]
	if s == nil || s.taken {
		return nil
	}
	s.lastLoan, s.taken = loan, true
	return s
}

// keep adds a statement, in place of the one unused for longest if need be.
func (c *statementCache) keep(query string, raw driver.Stmt, loan uint64) {
	if c.capacity == 0 || c.byQuery[query] != nil {
		c.discard(raw)
		return
	}
	if c.byQuery == nil {
		c.byQuery = map[string]*cachedStatement{}
	}
	if len(c.byQuery) == c.capacity {
		c.invalidate(c.coldest())
	}
	c.byQuery[query] = &cachedStatement{raw: raw, lastLoan: loan}
}

// coldest scans, which is nothing beside the round trip of the miss that led here.
func (c *statementCache) coldest() (query string) {
	oldest := ^uint64(0)
	for q, s := range c.byQuery {
		if s.lastLoan < oldest {
			query, oldest = q, s.lastLoan
		}
	}
	return query
}

// invalidate has query prepared anew from now on. A lease that has the old
// statement open can go on using it.
func (c *statementCache) invalidate(query string) {
	if s := c.byQuery[query]; s != nil {
		delete(c.byQuery, query)
		c.discard(s.raw)
	}
}

func (c *statementCache) invalidateAll() {
	for query := range c.byQuery {
		c.invalidate(query)
	}
}

func (c *statementCache) discard(raw driver.Stmt) { c.dropped = append(c.dropped, raw) }

func (c *statementCache) untidy() bool { return len(c.dropped) > 0 }

// tidy closes the dropped statements. Its error says that the connection is
// bad; a statement that the server had forgotten already is no loss.
func (c *statementCache) tidy() (bad error) {
	for _, raw := range c.dropped {
		if err := raw.Close(); errors.Is(err, driver.ErrBadConn) {
			bad = err
		}
	}
	c.dropped = nil
	return bad
}

// closeAll comes before the connection's Close, as drivers expect: SQLite's
// keep the file open while a statement is.
func (c *statementCache) closeAll() {
	c.invalidateAll()
	_ = c.tidy() // the connection is closed next, bad or not
}
