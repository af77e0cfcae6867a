package sqldiff_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

func (g *generator) conn(p place) step {
	return step{"on a Conn", func(s *scope, body []step) {
		s.withConn(func(s *scope, _ *sql.Conn) { s.runSteps(body) })
	}, g.body(p.on(viaConn))}
}

func (s *scope) withDriverConn(use func(driver.Conn) error) error {
	return s.on.(*sql.Conn).Raw(func(arg any) error {
		conn, err := s.subject.driverConn(arg)
		if err != nil {
			return err
		}
		return use(conn)
	})
}

// raw checks that Raw reaches the driver's own type, and the session that the Conn has.
func (g *generator) raw(place) step {
	return leaf("conn: mark the session through Raw, and read the mark", func(s *scope) {
		id := s.newID()
		s.ok(s.withDriverConn(func(conn driver.Conn) error {
			s.saw(fmt.Sprintf("%T", conn))
			_, err := conn.(driver.ExecerContext).ExecContext(s.ctx, withID(s.mark, id), nil)
			return err
		}))
		s.lookForMark(id)
	})
}

func (s *scope) lookForMark(id int) {
	s.saw(readRows(s.on.QueryContext(s.ctx, withID(s.readMark, id))))
}

func (g *generator) badConn(p place) step {
	// Where the DB has one session, the mark can come first, so that Raw is the Conn's only call.
	marker := viaConn
	if p.depth == 0 && g.limit == 1 && g.oracleHasLimit() {
		marker = viaDB
	}
	return leaf(fmt.Sprintf("%s: mark the session, return ErrBadConn from a Conn's Raw, and look for the mark on the DB", marker), func(s *scope) {
		id := s.newID()
		if marker == viaDB {
			s.exec(withID(s.mark, id))
		}
		s.withConn(func(s *scope, conn *sql.Conn) {
			if marker == viaConn {
				s.exec(withID(s.mark, id))
			}
			s.ok(conn.Raw(func(any) error { return driver.ErrBadConn }))
		})
		s.lookForMark(id)
	})
}

// sessionState relies on the DB's one session, as a script with a temporary table does.
func (g *generator) sessionState(p place) step {
	p.pinned, p.mayAlter, p.depth = true, false, 2
	return step{"db: mark the session, and read the mark after", func(s *scope, body []step) {
		id := s.newID()
		s.exec(withID(s.mark, id))
		s.runSteps(body)
		s.lookForMark(id)
	}, g.body(p)}
}

// hold moves its body to other connections, and keeps some out of reach while statements are closed.
func (g *generator) hold(p place) step {
	n := 1 + g.intN(min(2, p.spare-1))
	p.spare -= n
	return step{fmt.Sprintf("holding %d Conns", n), func(s *scope, body []step) {
		s.holding(n, func(s *scope) { s.runSteps(body) })
	}, g.body(p)}
}

// meanwhile calls the DB from inside a Conn or Tx.
func (g *generator) meanwhile(p place) step {
	p.via, p.readOnly, p.inTx = viaDB, p.readOnly || p.inTx, false
	return step{"meanwhile on the DB", func(s *scope, body []step) { s.onDB().runSteps(body) }, g.body(p)}
}

func (s *scope) forEachRow(do func()) {
	rows, err := s.db.QueryContext(s.ctx, "SELECT 1 UNION ALL SELECT 2")
	if !s.ok(err) {
		return
	}
	for rows.Next() {
		do()
	}
	s.ok(rows.Err())
}

func (g *generator) rowLoop(p place) step {
	p.spare, p.mayAlter = p.spare-1, false
	return step{"db: for each of two rows", func(s *scope, body []step) { s.forEachRow(func() { s.runSteps(body) }) }, g.body(p)}
}

func (g *generator) tenant(p place) step {
	name := oneOf(g, "a", "b", "c")
	return step{"as tenant " + name, func(s *scope, body []step) { s.with(asTenant(s.ctx, name)).runSteps(body) }, g.body(p)}
}

// asOwnTenant gives each goroutine a tenant of its own, which only the hooks notice.
func (s *scope) asOwnTenant() *scope { return s.with(asTenant(s.ctx, fmt.Sprint("worker", s.number))) }

func (g *generator) goroutines(p place) step {
	n := 2 + g.intN(4)
	// However many of them wait for a connection, one can get all that it needs.
	each := (p.spare-1)/n + 1
	if g.oneLock {
		// A goroutine that waits for the write lock keeps its connections.
		each = max(1, p.spare/n)
	}
	p.spare, p.mayAlter, p.depth = min(each, 3), false, 1
	body := make([]step, n)
	for i := range body {
		body[i] = sequence("goroutine", g.body(p)...)
	}
	return step{"at once", func(s *scope, body []step) {
		s.fork(len(body), func(w *scope) { w.asOwnTenant().runSteps(body[w.number-1 : w.number]) })()
	}, body}
}

// crowd needs more connections at once than a small default limit would allow.
func (g *generator) crowd(p place) step {
	p.spare, p.mayAlter, p.depth = 1, false, 3
	return step{fmt.Sprintf("%d goroutines that all have rows open, for each row", maxWorkers), func(s *scope, body []step) {
		var arrived sync.WaitGroup
		arrived.Add(maxWorkers)
		s.fork(maxWorkers, func(w *scope) {
			w = w.asOwnTenant()
			arrive := sync.OnceFunc(arrived.Done)
			defer arrive()
			w.forEachRow(func() {
				arrive()
				arrived.Wait()
				w.runSteps(body)
			})
		})()
	}, []step{g.statement(p)}}
}

// pause gives goroutines time to start waiting. The outcome is the same if they take longer.
func pause() { time.Sleep(3 * time.Millisecond) }

// whileOthersWait makes the calls that need no connection, at a time when a wait for one would never end.
// The Result and the statements come from a connection that has been handed over since.
func (g *generator) whileOthersWait(p place) step {
	insert := g.insert()
	p.spare, p.mayAlter, p.depth = 1, false, 3
	return step{"hold every connection, and read a Result and close every Stmt while three goroutines wait to run", func(s *scope, body []step) {
		s.holding(s.limit-1, func(s *scope) {
			s.viaStmt(selectOwn, nil)
			taken, release := make(chan struct{}), make(chan struct{})
			var joinHolder func()
			s.withConn(func(c *scope, _ *sql.Conn) {
				c.direct(insert)
				joinHolder = s.fork(1, func(w *scope) {
					took := sync.OnceFunc(func() { close(taken) })
					defer took()
					w.holding(1, func(*scope) { took(); <-release })
				})
				pause()
			})
			<-taken
			joinWaiters := s.fork(3, func(w *scope) {
				w.shared = nil
				w.asOwnTenant().runSteps(body)
			})
			pause()
			s.rereadResult()
			s.closeStmts()
			s.db.Stats()
			close(release)
			joinHolder()
			joinWaiters()
		})
	}, g.body(p)}
}

func (g *generator) setter(place) step {
	n, d := oneOf(g, 0, 1, 10), oneOf(g, 0, time.Millisecond, time.Hour)
	return oneOf(g,
		leaf(fmt.Sprintf("SetMaxIdleConns(%d)", n), func(s *scope) { s.db.SetMaxIdleConns(n) }),
		leaf(fmt.Sprintf("SetConnMaxLifetime(%v)", d), func(s *scope) { s.db.SetConnMaxLifetime(d) }),
		leaf(fmt.Sprintf("SetConnMaxIdleTime(%v)", d), func(s *scope) { s.db.SetConnMaxIdleTime(d) }),
	)
}

func (g *generator) lowerLimit(p place) step {
	p.spare, p.depth = 1+g.intN(2), 1
	return step{fmt.Sprintf("SetMaxOpenConns(%d), and back after", p.spare), func(s *scope, body []step) {
		before := s.db.Stats().MaxOpenConnections
		s.subject.setMaxOpenConns(s.db, s.setup, p.spare)
		s.runSteps(body)
		s.subject.setMaxOpenConns(s.db, s.setup, before)
	}, append(g.body(p), g.goroutines(p))}
}

// settersUnderAQueue calls the DB's setters while three goroutines wait for a Conn. Three
// more arrive straight after, and so are queued by the DB itself, whatever the pool.
func (g *generator) settersUnderAQueue(p place) step {
	const early, workers = 3, 6
	maxOpen, setter := 1+g.intN(g.limit), sequence("no other setter")
	if !g.steady {
		setter = g.setter(p)
	}
	p.spare, p.mayAlter, p.depth = 1, false, 2
	text := fmt.Sprintf("hold every connection, and SetMaxOpenConns(%d) and %s while goroutines wait to run on a Conn", maxOpen, setter.text)
	return step{text, func(s *scope, body []step) {
		before := s.db.Stats().MaxOpenConnections
		set, join := make(chan struct{}), func() {}
		s.holding(s.limit, func(s *scope) {
			join = s.fork(workers, func(w *scope) {
				if w.number > early {
					<-set
				}
				w.asOwnTenant().withConn(func(w *scope, _ *sql.Conn) {
					w.readTenantThroughRaw()
					w.runSteps(body)
				})
			})
			pause()
			s.subject.setMaxOpenConns(s.db, s.setup, maxOpen)
			s.runSteps([]step{setter})
			close(set)
			pause()
		})
		join()
		s.subject.setMaxOpenConns(s.db, s.setup, before)
	}, g.body(p.on(viaConn))}
}

// readTenantThroughRaw passes no context of the caller's, so only that of DB.Conn can have set the tenant.
func (s *scope) readTenantThroughRaw() {
	if !s.tenants {
		return
	}
	s.ok(s.withDriverConn(func(conn driver.Conn) error {
		tenant, err := tenantOfSession(conn)
		s.saw(tenant)
		return err
	}))
}

func tenantOfSession(conn driver.Conn) (string, error) {
	rows, err := conn.(driver.QueryerContext).QueryContext(context.Background(), "SHOW app.tenant", nil)
	if err != nil {
		return "", err
	}
	row := make([]driver.Value, 1)
	err = errors.Join(rows.Next(row), rows.Close())
	return fmt.Sprintf("%s", row[0]), err
}
