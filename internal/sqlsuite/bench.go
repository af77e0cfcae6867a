package sqlsuite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A Subject is a way to get a DB with n connections, which is closed with tb.
type Subject struct {
	Name string
	Open func(tb testing.TB, connector driver.Connector, n int) *sql.DB
}

var (
	// Plain is database/sql at its best settings: every connection may stay idle, for ever.
	Plain = Subject{"sql", func(tb testing.TB, connector driver.Connector, n int) *sql.DB {
		db := sql.OpenDB(connector)
		db.SetMaxOpenConns(n)
		db.SetMaxIdleConns(n)
		tb.Cleanup(func() { must(tb, db.Close()) })
		return db
	}}
	// Pooled is sqlpool on default settings.
	Pooled = Subject{"tidemark", func(tb testing.TB, connector driver.Connector, n int) *sql.DB {
		return open(tb, connector, sqlpool.Config{MaxConns: n}).DB()
	}}
)

// An operation gets a DB, and a prepared form of echo.
type operation struct {
	name           string
	callers, conns int
	setsMaxOpen    bool // so callers queue inside database/sql, whatever the pool
	do             func(ctx context.Context, db *sql.DB, stmt *sql.Stmt, echo string) error
}

func operations() []operation {
	queryRow := func(ctx context.Context, db *sql.DB, _ *sql.Stmt, echo string) error {
		return db.QueryRowContext(ctx, echo, 1).Scan(new(int))
	}
	exec := func(ctx context.Context, db *sql.DB, _ *sql.Stmt, _ string) error {
		_, err := db.ExecContext(ctx, "select 1")
		return err
	}
	prepared := func(ctx context.Context, _ *sql.DB, stmt *sql.Stmt, _ string) error {
		return stmt.QueryRowContext(ctx, 1).Scan(new(int))
	}
	return []operation{
		{"Exec", 1, 1, false, exec},
		{"QueryRow", 1, 1, false, queryRow},
		{"Stmt", 1, 1, false, prepared},
		{"Tx", 1, 1, false, func(ctx context.Context, db *sql.DB, stmt *sql.Stmt, _ string) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback() //nolint:errcheck // It does nothing after Commit.
			if _, err := tx.StmtContext(ctx, stmt).ExecContext(ctx, 1); err != nil {
				return err
			}
			return tx.Commit()
		}},
		{"QueryRow8on8", 8, 8, false, queryRow},
		{"QueryRow48on6", 48, 6, false, queryRow},
		{"Exec48on6", 48, 6, false, exec},
		{"Stmt48on6", 48, 6, false, prepared},
		{"QueryRow48onMaxOpen6", 48, 6, true, queryRow},
	}
}

// ready opens a DB and warms it, and returns a function that does op n times.
func (op operation) ready(b *testing.B, subject Subject, connector driver.Connector, echo string) func(n int) {
	db := subject.Open(b, connector, op.conns)
	if op.setsMaxOpen {
		db.SetMaxOpenConns(op.conns)
	}
	stmt, err := db.PrepareContext(b.Context(), echo)
	if err != nil {
		b.Fatal(err)
	}
	// Another text, or pgx would use the prepared statement for the plain queries too.
	echo += " as n"
	repeat := func(n int) {
		var (
			callers sync.WaitGroup
			begun   atomic.Int64
		)
		for range op.callers {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
				defer cancel()
				for begun.Add(1) <= int64(n) {
					if err := op.do(ctx, db, stmt, echo); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		callers.Wait()
	}
	repeat(200 * op.conns)
	return repeat
}

// Bench times each operation with and without sqlpool. echo is as in [Database].
func Bench(b *testing.B, connector driver.Connector, echo string) {
	for _, op := range operations() {
		for _, subject := range []Subject{Plain, Pooled} {
			b.Run(fmt.Sprintf("op=%s/pool=%s", op.name, subject.Name), func(b *testing.B) {
				repeat := op.ready(b, subject, connector, echo)
				b.ReportAllocs()
				b.ResetTimer()
				repeat(b.N)
				b.StopTimer()
			})
		}
	}
}

// BenchPaired reports sqlpool's time as a multiple of plain database/sql's. A
// server's speed drifts by more than the difference, and differs from session to
// session, so the two take short turns, on several sets of connections. The
// median leaves out most collections of garbage; the mean does not.
func BenchPaired(b *testing.B, connector driver.Connector, echo string) {
	const sets = 4
	for _, op := range operations() {
		b.Run("op="+op.name, func(b *testing.B) {
			var pairs [sets][2]func(int)
			for i := range pairs {
				pairs[i] = [2]func(int){op.ready(b, Plain, connector, echo), op.ready(b, Pooled, connector, echo)}
			}
			var (
				ratios []float64
				totals [2]time.Duration
			)
			for turn := 0; b.Loop(); turn++ {
				var took [2]time.Duration
				for _, side := range []int{turn / sets % 2, 1 - turn/sets%2} {
					start := time.Now()
					pairs[turn%sets][side](20 * op.conns)
					took[side] = time.Since(start)
					totals[side] += took[side]
				}
				ratios = append(ratios, took[1].Seconds()/took[0].Seconds())
			}
			slices.Sort(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratios[len(ratios)/2], "median-ratio")
			b.ReportMetric(totals[1].Seconds()/totals[0].Seconds(), "mean-ratio")
		})
	}
}
