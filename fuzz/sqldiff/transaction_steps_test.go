package sqldiff_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
)

func (s *scope) beginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error) {
	if conn, ok := s.on.(*sql.Conn); ok {
		return conn.BeginTx(ctx, options)
	}
	return s.db.BeginTx(ctx, options)
}

func (g *generator) transaction(p place) step {
	options := sql.TxOptions{
		ReadOnly:  p.readOnly || g.oneIn(6),
		Isolation: oneOf(g, sql.LevelDefault, sql.LevelDefault, sql.LevelDefault, sql.LevelReadCommitted, sql.LevelLinearizable),
	}
	name, end := "Commit", (*sql.Tx).Commit
	if g.oneIn(3) {
		name, end = "Rollback", (*sql.Tx).Rollback
	}
	inner := p.on(viaTx)
	inner.readOnly = options.ReadOnly
	inner.mayAlter = inner.mayAlter && g.altersInTx && !options.ReadOnly
	return step{fmt.Sprintf("%s: BeginTx %+v, and %s after", p.via, options, name), func(s *scope, body []step) {
		if inner.mayAlter {
			s.closeStmts()
		}
		if tx, err := s.beginTx(s.ctx, &options); s.ok(err) {
			s.using(tx).runSteps(body)
			s.ok(end(tx))
		}
	}, g.body(inner)}
}

func (g *generator) savepoint(p place) step {
	name := fmt.Sprint("level", p.depth)
	end := oneOf(g, "RELEASE SAVEPOINT ", "ROLLBACK TO SAVEPOINT ") + name
	return step{fmt.Sprintf("%s: SAVEPOINT, and %s after", p.via, end), func(s *scope, body []step) {
		s.exec("SAVEPOINT " + name)
		s.runSteps(body)
		s.exec(end)
	}, g.body(p)}
}

// An opening is an opener and the call that sends it.
type opening struct {
	opener
	call string
}

func (g *generator) opening(via receiver) opening {
	o := opening{oneOf(g, g.openers...), "Exec"}
	switch several := strings.Contains(o.sql, ";") || strings.HasPrefix(o.sql, "EXECUTE"); {
	case !several && g.oneIn(3):
		o.call = oneOf(g, "Query", "Stmt.Exec")
	case via == viaConn && g.oneIn(5):
		o.call = "Raw"
	}
	return o
}

func (o opening) String() string { return fmt.Sprintf("%s %q", o.call, o.sql) }

func (o opening) send(s *scope) error {
	switch o.call {
	case "Query":
		rows, err := s.on.QueryContext(s.ctx, o.sql)
		if err != nil {
			return err
		}
		for rows.Next() {
		}
		return rows.Err()
	case "Stmt.Exec":
		stmt, err := s.on.PrepareContext(s.ctx, o.sql)
		if err != nil {
			return err
		}
		defer stmt.Close()
		_, err = stmt.ExecContext(s.ctx)
		return err
	case "Raw":
		return s.withDriverConn(func(conn driver.Conn) error {
			_, err := conn.(driver.ExecerContext).ExecContext(s.ctx, o.sql, nil)
			return err
		})
	}
	_, err := s.on.ExecContext(s.ctx, o.sql)
	return err
}

// insertRow follows an opener. SQLite lets a transaction wait for the write lock only if it has not yet read.
func (s *scope) insertRow() { s.exec(withID("INSERT INTO items (id) VALUES ({id})", s.newID())) }

// inRawTransaction returns the place after an opener.
func (p place) inRawTransaction() place {
	p.inTx, p.mayAlter = true, false
	p.pinned = p.pinned || p.via == viaDB
	return p
}

func (g *generator) rawTransaction(p place) step {
	o, end := g.opening(p.via), oneOf(g, "COMMIT", "ROLLBACK")
	return step{fmt.Sprintf("%s: %s, an insert, and %s after", p.via, o, end), func(s *scope, body []step) {
		s.ok(o.send(s))
		s.insertRow()
		s.runSteps(body)
		s.exec(end, o.undo)
	}, g.body(p.inRawTransaction())}
}

// failedScript stops before its COMMIT, and leaves the program to roll back.
func (g *generator) failedScript(place) step {
	const text = "BEGIN; INSERT INTO items (id) VALUES ({id}); INSERT INTO items (id) VALUES ({id}); COMMIT"
	return leaf(fmt.Sprintf("db: Exec %q, and ROLLBACK", text), func(s *scope) { s.exec(withID(text, s.newID()), "ROLLBACK") })
}

func (g *generator) refusedTransaction(place) step {
	o := g.opening(viaDB)
	return leaf(fmt.Sprintf("db: %s, which is refused, and an insert", o), func(s *scope) {
		s.refused(func() error { return o.send(s) })
		s.insertRow()
	})
}

func (g *generator) abandonedTransaction(p place) step {
	o, writes := g.opening(viaConn), !g.oneIn(4)
	var body []step
	if writes {
		body = g.body(p.on(viaConn).inRawTransaction())
	}
	return step{fmt.Sprintf("Conn: %s, insert %t, and after its Close an insert on the DB", o, writes), func(s *scope, body []step) {
		s.withConn(func(s *scope, _ *sql.Conn) {
			s.ok(o.send(s))
			if writes {
				s.insertRow()
			}
			s.runSteps(body)
			s.abandon(o.opener)
		})
		s.insertRow()
	}, body}
}
