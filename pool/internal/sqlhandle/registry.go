package sqlhandle

import (
	"math"
	"sync"
	"sync/atomic"
)

// database/sql prepares a Stmt again on each handle, and so for each use. To spare those
// round trips, each connection keeps a copy of the statement for as long as the Stmt is open.
//
// A use does not show which Stmt it is of, only the text. So a copy must be right for
// every open Stmt with that text. It is, if it is no older than the newest of them:
// an older one may have the types of a schema that has changed since.

// A registry has the texts of a DB's open Stmts.
type registry struct {
	clock   atomic.Int64 // orders the preparations
	changes atomic.Int64 // rises after each change that may outdate a copy

	mu    sync.Mutex
	texts map[string]*text
}

// A text stands for the open Stmts that have one query.
type text struct {
	registry *registry
	query    string
	// validFrom is when the newest was prepared, and never once all are closed.
	validFrom atomic.Int64
	newest    atomic.Pointer[privateStmt]
	open      int // guarded by registry.mu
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

// outdate ends the copies of query that were prepared before the given time.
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
	t.open++
	t.newest.Store(owner)
	t.outdateLocked(preparedAt)
	return t
}

// remove notes that one of the Stmts has been closed. Others may have the connections,
// so each connection closes its own copy, before its next loan.
func (t *text) remove() {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	t.open--
	if t.open == 0 {
		delete(t.registry.texts, t.query)
		t.outdateLocked(never)
	}
}

func (t *text) outdateLocked(before int64) {
	t.validFrom.Store(max(t.validFrom.Load(), before))
	t.registry.changes.Add(1)
}
