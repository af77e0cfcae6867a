package sqlsuite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func useClauses() []clause {
	one, four := sqlpool.Config{MaxConns: 1}, sqlpool.Config{MaxConns: 4}
	return []clause{
		{"CallsInARowGetTheSameSession", four, callsInARowGetTheSameSession},
		{"ARawBeginNeverReachesTheNextBorrower", one, rawBeginIsUndone},
		{"ARawTransactionThatEndsKeepsItsConnection", one, rawTransactionThatEnds},
		{"ARawBeginThroughTheDBFailsWhereItCannotWork", four, rawBeginThroughTheDB},
		{"ACancelledTransactionIsUndone", one, cancelledTransactionIsUndone},
		{"APreparedStatementCostsOneRoundTrip", one, oneRoundTrip},
		{"APreparedStatementCostsOneRoundTripWithCallersWaiting", sqlpool.Config{MaxConns: 2}, oneRoundTripInAQueue},
		{"TheServerHoldsNoMoreStatementsThanTheCache", sqlpool.Config{MaxConns: 1, StatementCacheSize: 3}, cacheIsBounded},
		{"ANewPrepareSeesASchemaChange", one, schemaChange},
		{"AViolatedConstraintKeepsTheStatementAndTheConnection", one, violatedConstraint},
		{"TheSettingsOfTheDBChangeNoResult", four, settingsOfTheDB},
	}
}

func callsInARowGetTheSameSession(r *rig) {
	r.fill(4)
	first := r.number(r.SessionID)
	for range 50 {
		if id := r.number(r.SessionID); id != first {
			r.Fatalf("session %d, then %d", first, id)
		}
	}
}

func rawBeginIsUndone(r *rig) {
	r.exec("create table t (n int)")
	for _, begin := range []string{"BEGIN", " begin work;", "/* why */ Start Transaction", "-- why\nBEGIN"} {
		conn, err := r.db.Conn(r.Context())
		r.ok(err)
		for _, query := range []string{begin, "insert into t values (1)", "savepoint s", "rollback to savepoint s"} {
			_, err = conn.ExecContext(r.Context(), query)
			r.ok(err)
		}
		r.ok(conn.Close())
		if n := r.number("select count(*) from t"); n != 0 {
			r.Fatalf("after %q, the next borrower sees %d uncommitted rows", begin, n)
		}
	}
}

func rawTransactionThatEnds(r *rig) {
	before := r.number(r.SessionID)
	conn, err := r.db.Conn(r.Context())
	r.ok(err)
	for _, query := range []string{"BEGIN", "COMMIT", "start transaction", "rollback work;"} {
		_, err = conn.ExecContext(r.Context(), query)
		r.ok(err)
	}
	r.ok(conn.Close())
	if after := r.number(r.SessionID); after != before {
		r.Errorf("session %d was replaced by %d", before, after)
	}
}

func rawBeginThroughTheDB(r *rig) {
	_, execErr := r.db.ExecContext(r.Context(), "BEGIN")
	queryErr := r.db.QueryRowContext(r.Context(), "START TRANSACTION").Err()
	_, stmtErr := r.prepare("BEGIN").ExecContext(r.Context())
	for i, err := range []error{execErr, queryErr, stmtErr} {
		if err == nil || !strings.Contains(err.Error(), "BeginTx") {
			r.Errorf("call %d: got %v, want an error that names BeginTx", i, err)
		}
	}
}

func cancelledTransactionIsUndone(r *rig) {
	r.exec("create table t (n int)")
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	tx, err := r.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
	r.ok(err)
	_, err = tx.ExecContext(r.Context(), "insert into t values (1)")
	r.ok(err)
	cancel()
	if n := r.number("select count(*) from t"); n != 0 {
		r.Errorf("%d rows outlived the transaction", n)
	}
	if broken := r.pool.Stats().ClosedBroken; broken != 0 {
		r.Errorf("a cancellation counted as %d broken connections", broken)
	}
}

// roundTrips returns the most that use takes in some tries, but for the worst
// two: a try after a second's stall would include a ping.
func (r *rig) roundTrips(use func()) int {
	tries := make([]int, 11)
	for i := range tries {
		r.proxy.ResetCounts()
		use()
		tries[i] = r.proxy.Counts().RoundTrips
	}
	slices.Sort(tries)
	return tries[len(tries)-3]
}

func oneRoundTrip(r *rig) {
	stmt := r.prepare(r.Echo)
	echo := func(stmt *sql.Stmt) {
		var got int
		r.ok(stmt.QueryRowContext(r.Context(), 7).Scan(&got))
		if got != 7 {
			r.Fatalf("got %d, want 7", got)
		}
	}
	if n := r.roundTrips(func() { echo(stmt) }); n != 1 {
		r.Errorf("a use costs %d round trips, want 1", n)
	}
	inTransaction := r.roundTrips(func() {
		tx, err := r.db.BeginTx(r.Context(), nil)
		r.ok(err)
		echo(tx.StmtContext(r.Context(), stmt)) //nolint:sqlclosecheck // Commit closes it.
		r.ok(tx.Commit())
	})
	if inTransaction != 3 {
		r.Errorf("begin, a use and commit cost %d round trips, want 3", inTransaction)
	}
}

func oneRoundTripInAQueue(r *rig) {
	const callers, uses = 16, 25
	r.fill(2)
	stmt := r.prepare(r.Echo)
	r.proxy.ResetCounts()
	start := time.Now()
	r.together(callers, func() {
		for range uses {
			must(r.T, stmt.QueryRowContext(r.Context(), 7).Scan(new(int)))
		}
	})
	// The second connection prepares it once, and each may be pinged once a second.
	allowed := callers*uses + 1 + 2*int(1+time.Since(start).Seconds())
	if n := r.proxy.Counts().RoundTrips; n > allowed {
		r.Errorf("%d uses cost %d round trips", callers*uses, n)
	}
}

func cacheIsBounded(r *rig) {
	before := r.number(r.Prepared)
	stmts := make([]*sql.Stmt, 10)
	for i := range stmts {
		stmts[i] = r.prepare(fmt.Sprintf("select %d", i))
	}
	for range 3 {
		for want, stmt := range stmts {
			var got int
			r.ok(stmt.QueryRowContext(r.Context()).Scan(&got))
			if got != want {
				r.Fatalf("statement %d selected %d", want, got)
			}
		}
	}
	if held := r.number(r.Prepared) - before; held != 3 {
		r.Errorf("the server holds %d statements, want 3", held)
	}
}

func schemaChange(r *rig) {
	insert := "insert into t values (" + strings.TrimSuffix(strings.TrimPrefix(r.Echo, "select "), "::int") + ")"
	r.exec("create table t (a float4)")
	stmt := r.prepare(insert)
	_, err := stmt.ExecContext(r.Context(), 1)
	r.ok(errors.Join(err, stmt.Close()))
	r.exec("drop table t")
	r.exec("create table t (a numeric(12, 2))")
	_, err = r.prepare(insert).ExecContext(r.Context(), "1234567.89")
	r.ok(err)
	if cents := r.number("select round(a * 100) from t"); cents != 123456789 {
		r.Errorf("stored %d cents, want 123456789", cents)
	}
}

func violatedConstraint(r *rig) {
	r.exec("create table t (n int primary key)")
	r.exec("insert into t values (1)")
	stmt := r.prepare("insert into t values (1)")
	n := r.roundTrips(func() {
		if _, err := stmt.ExecContext(r.Context()); err == nil {
			r.Fatal("a duplicate was accepted")
		}
	})
	if dials := r.pool.Stats().Dials; n != 1 || dials != 1 {
		r.Errorf("%d round trips a use and %d dials, want 1 and 1", n, dials)
	}
}

func settingsOfTheDB(r *rig) {
	r.db.SetMaxOpenConns(6)
	r.db.SetMaxIdleConns(6)
	r.db.SetConnMaxLifetime(time.Millisecond)
	stmt := r.prepare(r.Echo)
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for i := range 50 {
				want, got := 100*caller+i, -1
				if err := stmt.QueryRowContext(r.Context(), want).Scan(&got); err != nil || got != want {
					r.Errorf("got %d, %v; want %d", got, err, want)
				}
			}
		})
	}
	callers.Wait()
	poll.Until(r.T, "every connection is back", func() bool { return r.pool.Stats().ActiveConnections == 0 })
	if s := r.pool.Stats(); s.ClosedExpired == 0 {
		r.Errorf("no connection was closed for its lifetime: %+v", s)
	}
}
