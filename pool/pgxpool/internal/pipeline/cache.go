package pipeline

import (
	"cmp"
	"container/list"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A cache has the descriptions of the statements that a connection has used last. pgx keeps its own to itself.
type cache struct {
	capacity int
	byKey    map[cacheKey]*list.Element
	recent   list.List // of *cached, the latest first
	// unwanted has the names of statements that have left the cache, and are still on the server.
	unwanted []string
}

// A cacheKey has the scope of the settings under which the text was prepared. Another
// search_path may give the same parameter another type, and so store another value.
type cacheKey struct{ scope, text string }

type cached struct {
	key         cacheKey
	description *pgconn.StatementDescription
}

func (c *Call) keyOf(text string) cacheKey { return cacheKey{c.settings.Scope(), text} }

func (c *cache) get(key cacheKey) *pgconn.StatementDescription {
	e := c.byKey[key]
	if e == nil {
		return nil
	}
	c.recent.MoveToFront(e)
	return e.Value.(*cached).description
}

func (c *cache) put(key cacheKey, d *pgconn.StatementDescription) {
	if c.byKey == nil {
		c.byKey = map[cacheKey]*list.Element{}
	}
	c.byKey[key] = c.recent.PushFront(&cached{key, d})
	if c.recent.Len() > c.capacity {
		c.forget(c.recent.Back().Value.(*cached).key)
	}
}

func (c *cache) forget(key cacheKey) {
	e := c.byKey[key]
	if e == nil {
		return
	}
	delete(c.byKey, key)
	c.discard(c.recent.Remove(e).(*cached).description.Name)
}

// discard has a statement closed before the next one is prepared.
func (c *cache) discard(name string) {
	if name != "" {
		c.unwanted = append(c.unwanted, name)
	}
}

func (c *cache) forgetAll() {
	for key := range c.byKey {
		c.forget(key)
	}
}

// modeOf returns the query mode in which the connection runs a call.
func (c *Conn) modeOf(call *Call) pgx.QueryExecMode { return cmp.Or(call.options.mode, c.mode) }

func (c *Conn) caches(call *Call) bool {
	mode := c.modeOf(call)
	return mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeCacheDescribe
}

// nameFor returns the name under which the connection prepares a call's text. It depends on the cache's
// key alone, so a pooler that mixes sessions up cannot make it stand for another statement.
func (c *Conn) nameFor(call *Call, text string) string {
	if c.modeOf(call) != pgx.QueryExecModeCacheStatement {
		return ""
	}
	digest := sha256.Sum256([]byte(call.settings.Scope() + "\x00" + text))
	return fmt.Sprintf("tidemark_%x", digest[:20])
}

// lookUp sets the descriptions with which pgx would run the call, and reports whether all are at hand.
func (c *Conn) lookUp(call *Call) (ready bool) {
	c.noteDeallocations()
	needsNone := c.modeOf(call) == pgx.QueryExecModeExec || call.isSimpleQuery()
	ready = true
	for i := range call.statements {
		s := &call.statements[i]
		s.description = nil
		if !needsNone && c.caches(call) {
			s.description = c.cache.get(call.keyOf(s.text))
		}
		ready = ready && (needsNone || s.description != nil)
	}
	return ready
}

func (c *Conn) noteDeallocations() {
	if c.deallocations != c.monitor.Deallocations() {
		c.deallocations = c.monitor.Deallocations()
		c.forgetStatements()
	}
}

// forgetStatements is for a session that has lost its prepared statements.
func (c *Conn) forgetStatements() {
	c.cache.forgetAll()
	c.linksPrepared, c.framePrepared = false, false
}

// forgetIfStale drops a call's statements from the cache if the schema may have changed under them.
// As in pgx, any error counts: even a broken constraint can come of a parameter's old type.
// See TestPipelinedStatementIsPreparedAnewAfterAnyError.
func (c *Conn) forgetIfStale(call *Call, failed bool) {
	for i := range call.statements {
		s := &call.statements[i]
		if s.description != nil && (failed || s.hasOtherColumns()) {
			c.cache.forget(call.keyOf(s.text))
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
