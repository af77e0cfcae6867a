package sqldiff_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

const shortDeadline = 5 * time.Millisecond

func (g *generator) cancelledCall(p place) step {
	q := g.query(p)
	return leaf(fmt.Sprintf("%s: %s with a cancelled context", p.via, q.name), func(s *scope) {
		ctx, cancel := context.WithCancel(s.ctx)
		cancel()
		s.with(ctx).direct(q)
	})
}

func (g *generator) cancelledRows(place) step {
	return leaf("db: cancel a query after its first row", func(s *scope) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		if rows, err := s.db.QueryContext(ctx, "SELECT 1 UNION ALL SELECT 2"); s.ok(err) {
			s.saw(fmt.Sprint(rows.Next()))
			cancel()
			// Close races with the cancellation, so its error is not determined.
			rows.Close()
		}
	})
}

func (g *generator) cancelledTransaction(p place) step {
	return step{"db: BeginTx, and cancel before Commit after", func(s *scope, body []step) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		tx, err := s.beginTx(ctx, nil)
		if !s.ok(err) {
			return
		}
		s.using(tx).runSteps(body)
		cancel()
		// Which of the two it is depends on whether the rollback has begun.
		if err = tx.Commit(); errors.Is(err, sql.ErrTxDone) {
			err = context.Canceled
		}
		s.ok(err)
	}, g.body(p.on(viaTx))}
}

// timedOutQuery is there for what it does to later steps. Its own outcome is not
// determined, since a cancel request can reach the server before the query does.
func (g *generator) timedOutQuery(place) step {
	return leaf("db: a query that outlasts its deadline", func(s *scope) {
		ctx, cancel := context.WithTimeout(s.ctx, shortDeadline)
		defer cancel()
		s.with(ctx).quietly(s.sleep)
	})
}

// racingDeadlines is there for what it does to later steps, too.
func (g *generator) racingDeadlines(place) step {
	return leaf("db: Prepare and Close, with deadlines of microseconds", func(s *scope) { raceDeadlines(s.ctx, s.db, 4) })
}

// raceDeadlines has contexts end while the DB takes a connection on which a Stmt was just closed.
func raceDeadlines(ctx context.Context, db *sql.DB, rounds int) {
	for round := range rounds {
		for _, timeout := range []time.Duration{time.Hour, time.Microsecond << (round % 8)} {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			if stmt, err := db.PrepareContext(ctx, "SELECT 1"); err == nil {
				stmt.Close()
			}
			cancel()
		}
	}
}

func (g *generator) timedOutWait(p place) step {
	q := g.query(p)
	return leaf(fmt.Sprintf("hold every connection, and %s on the DB with a deadline", q.name), func(s *scope) {
		s.holding(s.limit, func(s *scope) {
			ctx, cancel := context.WithTimeout(s.ctx, shortDeadline)
			defer cancel()
			s.with(ctx).direct(q)
		})
	})
}
