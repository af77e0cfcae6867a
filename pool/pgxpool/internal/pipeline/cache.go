package pipeline

import (
	"container/list"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A cache has the descriptions of the statements that a connection has used last. pgx keeps its own to itself.
type cache struct {
	capacity int
	byText   map[string]*list.Element
	recent   list.List // of descriptions, the latest first
	// unwanted has the names of statements that have left the cache, and are still on the server.
	unwanted []string
}

func (c *cache) get(text string) *pgconn.StatementDescription {
	e := c.byText[text]
	if e == nil {
		return nil
	}
	c.recent.MoveToFront(e)
	return e.Value.(*pgconn.StatementDescription)
}

func (c *cache) put(d *pgconn.StatementDescription) {
	if c.byText == nil {
		c.byText = map[string]*list.Element{}
	}
	c.byText[d.SQL] = c.recent.PushFront(d)
	if c.recent.Len() > c.capacity {
		c.forget(c.recent.Back().Value.(*pgconn.StatementDescription).SQL)
	}
}

func (c *cache) forget(text string) {
	e := c.byText[text]
	if e == nil {
		return
	}
	delete(c.byText, text)
	c.discard(c.recent.Remove(e).(*pgconn.StatementDescription).Name)
}

// discard has a statement closed before the next one is prepared.
func (c *cache) discard(name string) {
	if name != "" {
		c.unwanted = append(c.unwanted, name)
	}
}

func (c *cache) forgetAll() {
	for text := range c.byText {
		c.forget(text)
	}
}

// nameFor returns the name under which the connection prepares text. It depends on the text alone,
// so a pooler that mixes sessions up cannot make it stand for another statement.
func (c *Conn) nameFor(text string) string {
	if c.mode != pgx.QueryExecModeCacheStatement {
		return ""
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("tidemark_%x", digest[:20])
}

// lookUp sets the descriptions with which pgx would run the call, and reports whether all are at hand.
func (c *Conn) lookUp(call *Call) (ready bool) {
	if c.deallocations != c.monitor.Deallocations() {
		c.deallocations = c.monitor.Deallocations()
		c.forgetStatements()
	}
	ready = true
	for i := range call.statements {
		s := &call.statements[i]
		s.description = nil
		if c.mode != pgx.QueryExecModeExec && !call.isSimpleQuery() {
			s.description = c.cache.get(s.text)
			ready = ready && s.description != nil
		}
	}
	return ready
}

// forgetStatements is for a session that has lost its prepared statements.
func (c *Conn) forgetStatements() {
	c.cache.forgetAll()
	c.linksPrepared = false
}

// forgetIfStale drops a call's statements from the cache if the schema may have changed under them.
// As in pgx, any error counts: even a broken constraint can come of a parameter's old type.
// See TestPipelinedStatementIsPreparedAnewAfterAnyError.
func (c *Conn) forgetIfStale(call *Call, failed bool) {
	for i := range call.statements {
		s := &call.statements[i]
		if s.description != nil && (failed || s.hasOtherColumns()) {
			c.cache.forget(s.text)
		}
	}
}

// hasOtherColumns reports whether the reply differs from the description. The server rules that out for a named statement.
func (s *statement) hasOtherColumns() bool {
	if s.description.Name != "" || !s.described {
		return false
	}
	if len(s.fields) != len(s.description.Fields) {
		return true
	}
	for i := range s.fields {
		if s.fields[i].DataTypeOID != s.description.Fields[i].DataTypeOID {
			return true
		}
	}
	return false
}
