package sqlhandle

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// database/sql prepares a Stmt on each handle that it is used on, and a handle may
// get any connection. So that each connection prepares it only once, the handles'
// statements for one Stmt form a group. When database/sql has closed the last of
// them, the group ends on every connection.

// A group is one DB.Prepare.
type group struct {
	registry *registry
	query    string
	born     sequence

	// Guarded by registry.mu.
	handles int
	conns   map[*statements]struct{} // those that have it prepared
}

// A sequence orders groups and preparations, across all DBs.
type sequence int64

const newest sequence = math.MaxInt64

var lastSequence atomic.Int64

func nextSequence() sequence { return sequence(lastSequence.Add(1)) }

// A registry finds the group of a Stmt that is used on another handle.
type registry struct {
	mu sync.Mutex
	// joinable has the groups of each text since its last DB.Prepare. Which Stmt is
	// being used is not known, but a younger preparation is right for an older Stmt too.
	joinable map[string][]*group
}

// join returns the group for a statement of h's. It is a new one if anew is set.
func (r *registry) join(h *handle, query string, anew bool) *group {
	r.mu.Lock()
	defer r.mu.Unlock()
	var candidates []*group
	if !anew {
		candidates = r.joinable[query]
	}
	// Two Stmts on one handle can have rows open at once, which one statement of SQLite's cannot.
	i := slices.IndexFunc(candidates, func(g *group) bool { return !h.holds(g) })
	if i < 0 {
		if r.joinable == nil {
			r.joinable = map[string][]*group{}
		}
		i = len(candidates)
		candidates = append(candidates, &group{registry: r, query: query, born: nextSequence(), conns: map[*statements]struct{}{}})
		r.joinable[query] = candidates
	}
	g := candidates[i]
	g.handles++
	if h.groups == nil {
		h.groups = map[*group]struct{}{}
	}
	h.groups[g] = struct{}{}
	return g
}

func (h *handle) holds(g *group) bool {
	_, ok := h.groups[g]
	return ok
}

// leave may be called under the DB's lock, while others have the connections. So
// it only marks the statements, and each connection closes its own before its next loan.
func (g *group) leave(h *handle) {
	delete(h.groups, g)
	r := g.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if g.handles--; g.handles > 0 {
		return
	}
	if rest := slices.DeleteFunc(r.joinable[g.query], func(other *group) bool { return other == g }); len(rest) > 0 {
		r.joinable[g.query] = rest
	} else {
		delete(r.joinable, g.query)
	}
	for conn := range g.conns {
		conn.markEnded(g)
	}
}

func (g *group) setPrepared(conn *statements, prepared bool) {
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	if prepared {
		g.conns[conn] = struct{}{}
	} else {
		delete(g.conns, conn)
	}
}
