package sqlhandle

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// database/sql prepares a Stmt again on each handle, and so for each use. To spare those
// round trips, each connection keeps a copy of the statement for as long as the Stmt is open.
//
// A use does not show which Stmt it is of, only the text, and a copy that is older than its Stmt may
// have the types of a schema that has changed since. So a use takes a copy only if that is no older
// than the newest Stmt with the text, or was prepared after the use had asked for its connection.

// A registry has the texts of a DB's open Stmts.
type registry struct {
	clock   atomic.Int64 // orders the preparations
	changes atomic.Int64 // rises after each change of a keepFrom

	mu    sync.Mutex
	texts map[string]*text
}

// A text stands for the open Stmts that have one query.
type text struct {
	registry *registry
	query    string
	// validFrom is when the newest was prepared, and keepFrom when the oldest was. Both are never once all are closed.
	validFrom, keepFrom atomic.Int64
	newest              atomic.Pointer[privateStmt]
	open                []int64 // when each was prepared; guarded by registry.mu
}

const never = math.MaxInt64

// now must be read before a statement goes to the server.
func (r *registry) now() int64 { return r.clock.Add(1) }

// find returns nil if no open Stmt is known to have query.
func (r *registry) find(query string) *text {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.texts[query]
}

// outdate keeps uses from the copies of query that were prepared before the given time.
func (r *registry) outdate(query string, before int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.texts[query]; t != nil {
		t.outdateLocked(before)
	}
}

// add notes a new Stmt, which was prepared at the given time.
func (r *registry) add(query string, preparedAt int64, owner *privateStmt) *text {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.texts[query]
	if t == nil {
		if r.texts == nil {
			r.texts = map[string]*text{}
		}
		t = &text{registry: r, query: query}
		r.texts[query] = t
	}
	t.open = append(t.open, preparedAt)
	t.newest.Store(owner)
	t.outdateLocked(preparedAt)
	return t
}

// remove notes that the Stmt that was prepared at the given time has been closed. Others may
// have the connections, so each connection closes its own copy, before its next loan.
func (t *text) remove(preparedAt int64) {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(at int64) bool { return at == preparedAt })
	if len(t.open) > 0 {
		t.keepFrom.Store(slices.Min(t.open))
	} else {
		delete(t.registry.texts, t.query)
		t.outdateLocked(never)
		t.keepFrom.Store(never)
	}
	t.registry.changes.Add(1)
}

func (t *text) outdateLocked(before int64) { t.validFrom.Store(max(t.validFrom.Load(), before)) }
