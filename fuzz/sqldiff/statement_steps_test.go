package sqldiff_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"math"
	"time"
)

// A query is a statement's text and the arguments of one use.
type query struct {
	name, text string
	rows       bool
	args       func(*scope) []any
}

var noon = time.Date(2024, 5, 6, 12, 34, 56, 0, time.UTC)

var selectOwn = query{"select", "SELECT * FROM items WHERE id > ? AND id < ? ORDER BY id", true, func(s *scope) []any {
	return []any{s.number * idsEach, (s.number + 1) * idsEach}
}}

// insert's values are ones that the narrow columns round, cut or refuse.
func (g *generator) insert() query {
	quantity, duplicate := oneOf[any](g, 3, 3, 3, nil, 19.99), g.oneIn(12)
	name := fmt.Sprintf("insert quantity %v", quantity)
	if duplicate {
		name += " with the last id"
	}
	return query{name, "INSERT INTO items (id, amount, quantity, due, note) VALUES (?, ?, ?, ?, ?)", false, func(s *scope) []any {
		if !duplicate {
			s.newID()
		}
		return []any{s.recentID(0), 1234567.89, quantity, noon, `C:\`}
	}}
}

func (g *generator) query(p place) query {
	if p.readOnly {
		return selectOwn
	}
	back, insert := g.intN(3), g.insert()
	update := query{"update", "UPDATE items SET amount = ?, due = ? WHERE id = ?", false, func(s *scope) []any {
		return []any{7654321.01, noon.Add(time.Hour), s.recentID(back)}
	}}
	remove := query{"delete", "DELETE FROM items WHERE id = ?", false, func(s *scope) []any { return []any{s.recentID(back)} }}
	return oneOf(g, selectOwn, selectOwn, selectOwn, insert, insert, insert, insert, update, remove)
}

func (g *generator) statement(p place) step {
	return oneOf(g, direct, direct, prepared, prepared, shared)(p, g.query(p))
}

// direct runs q with no Stmt. pgx caches such statements on each connection, stale types and all,
// so the text changes with the schema.
func direct(p place, q query) step {
	return leaf(fmt.Sprintf("%s: %s", p.via, q.name), func(s *scope) { s.direct(q) })
}

func (s *scope) direct(q query) {
	text := fmt.Sprintf("%s /* schema %d */", s.bind(q.text), s.version)
	if q.rows {
		s.saw(readRows(s.on.QueryContext(s.ctx, text, q.args(s)...)))
	} else {
		s.sawResult(s.on.ExecContext(s.ctx, text, q.args(s)...))
	}
}

func prepared(p place, q query) step {
	return leaf(fmt.Sprintf("%s: prepared %s", p.via, q.name), func(s *scope) { s.viaStmt(q, nil) })
}

// shared runs q on a Stmt of the DB that a Tx or another goroutine prepared, if there is one.
func shared(p place, q query) step {
	return leaf(fmt.Sprintf("%s: the DB's prepared %s", p.via, q.name), func(s *scope) {
		text := s.bind(q.text)
		stmt := cmp.Or(s.shared[text], s.dbStmts[text])
		switch on := s.on.(type) {
		case *sql.Conn:
			stmt = nil
		case *sql.Tx:
			if stmt != nil {
				stmt = on.StmtContext(s.ctx, stmt)
			}
		}
		s.viaStmt(q, stmt)
	})
}

// viaStmt runs q on stmt or, if that is nil, on the scope's own statement.
func (s *scope) viaStmt(q query, stmt *sql.Stmt) {
	args := q.args(s)
	var err error
	if stmt == nil {
		stmt, err = s.prepared(s.bind(q.text))
	}
	switch {
	case err != nil:
		s.ok(err)
	case q.rows:
		s.saw(readRows(stmt.QueryContext(s.ctx, args...)))
	default:
		s.sawResult(stmt.ExecContext(s.ctx, args...))
	}
}

func (s *scope) sawResult(result sql.Result, err error) {
	s.saw(describeResult(result, err))
	if err == nil {
		s.lastResult = result
	}
}

func (g *generator) rereadResult(place) step {
	return leaf("read the last Result again", (*scope).rereadResult)
}

func (s *scope) rereadResult() {
	if s.lastResult != nil {
		s.saw(describeResult(s.lastResult, nil))
	}
}

func (g *generator) closeStatement(p place) step {
	q := g.query(p)
	return leaf(fmt.Sprintf("%s: close the prepared %s", p.via, q.name), func(s *scope) {
		text := s.bind(q.text)
		if stmt := s.stmts[text]; stmt != nil {
			delete(s.stmts, text)
			if err := stmt.Close(); err != nil {
				s.ok(err)
			}
		}
	})
}

// oddQuery uses what drivers treat in ways of their own: their conversion of arguments, and their errors.
func (g *generator) oddQuery(p place) step {
	args := oneOf(g, []any{uint64(math.MaxUint64)}, []any{[]int32{1, 2}}, []any{sql.NullString{String: "x", Valid: true}},
		[]any{sql.Named("a", "x")}, []any{[]byte("x")}, []any{(*string)(nil)}, []any{struct{}{}}, []any{"x", "y"})
	text := g.echo
	if g.oneIn(3) {
		text, args = oneOf(g, "SELECT nothing FROM items", "SELECT 1; SELECT 2, 3"), nil
	}
	if p.inTx {
		// In a failed transaction, the error would depend on what the connection has cached.
		text, args = g.echo, []any{"x"}
	}
	q := query{fmt.Sprintf("%q with %#v", text, args), text, true, func(*scope) []any { return args }}
	return oneOf(g, direct, prepared)(p, q)
}

func (g *generator) ping(p place) step {
	return leaf(fmt.Sprintf("%s: Ping", p.via), func(s *scope) {
		if conn, ok := s.on.(*sql.Conn); ok {
			s.ok(conn.PingContext(s.ctx))
		} else {
			s.ok(s.db.PingContext(s.ctx))
		}
	})
}

func (g *generator) script(p place) step {
	text := oneOf(g, g.scripts...)
	return leaf(fmt.Sprintf("%s: Exec %q", p.via, text), func(s *scope) { s.exec(withID(text, s.newID())) })
}

// alter changes the schema. It closes statements first, since what a stale one does depends on where it was prepared.
func (g *generator) alter(p place) step {
	text := oneOf(g, g.changes...)
	return leaf(fmt.Sprintf("%s: close every Stmt, and %s", p.via, text), func(s *scope) {
		s.awaitRollbacks()
		s.closeStmts()
		s.exec(text)
		s.version++
	})
}

// awaitRollbacks waits for cancelled transactions, which end in the background and until then keep their statements open.
func (s *scope) awaitRollbacks() {
	for s.db.Stats().InUse > s.held {
		pause()
	}
}

func (g *generator) alterBetweenUses(p place) step {
	q := g.query(p)
	return sequence("around a schema change", prepared(p, q), g.alter(p), prepared(p, q))
}

// migration lets a Conn or a Tx change the schema.
func (g *generator) migration(p place) step {
	inner := p.on(viaConn)
	inner.mayAlter, inner.pinned = true, true
	body := append(g.body(inner), g.alterBetweenUses(inner))
	return step{"close every Stmt of the DB, and on a Conn", func(s *scope, body []step) {
		s.awaitRollbacks()
		s.closeStmts()
		s.version++
		s.withConn(func(s *scope, _ *sql.Conn) { s.runSteps(body) })
		s.version++
	}, body}
}
