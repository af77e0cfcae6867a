package sqldiff_test

// The tests of results_test.go and working_test.go each spell out one case, with
// its right value. This file holds what they share.

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"
)

// A fixture is a pool's DB on a store of its own, which has the table items.
type fixture struct {
	*testing.T
	*store
	engine *engine
	db     *sql.DB
	ctx    context.Context // ends if the test hangs
}

// onEachPool runs test on every pool of each engine.
func onEachPool(t *testing.T, s setup, engines []*engine, test func(f *fixture)) {
	t.Parallel()
	for _, s.engine = range engines {
		for _, sub := range s.subjects() {
			t.Run(s.name+"/"+sub.name, func(t *testing.T) { test(newFixture(t, s, sub, nil)) })
		}
	}
}

// newFixture lets adjust, if it is not nil, change the store's DSN.
func newFixture(t *testing.T, s setup, sub *subject, adjust func(dsn string) string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, engine: s.engine, ctx: ctx}
	var err error
	f.store, err = s.create()
	f.must(err)
	// The table is made on another DB where it can be, so that the pool starts cold.
	if !s.inMemory {
		db, err := sql.Open(s.driver, f.dsn)
		f.must(err)
		f.must(execAll(db, s.schema))
		f.must(db.Close())
	}
	if adjust != nil {
		f.dsn = adjust(f.dsn)
	}
	db, closeAll, err := sub.open(s, f.dsn)
	f.must(err)
	f.db = db
	t.Cleanup(func() {
		// A test that failed may have left a connection out, which Close would wait for.
		if !t.Failed() {
			f.must(closeAll())
			f.must(f.drop())
		}
	})
	if s.inMemory {
		f.exec(db, s.schema)
	}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) exec(q querier, statements ...string) {
	f.Helper()
	for _, text := range statements {
		if _, err := q.ExecContext(f.ctx, text); err != nil {
			f.Fatalf("%s: %v", text, err)
		}
	}
}

func (f *fixture) conn() *sql.Conn {
	f.Helper()
	conn, err := f.db.Conn(f.ctx)
	f.must(err)
	return conn
}

// expectStored checks the values that have been committed in a column.
func (f *fixture) expectStored(column, want string) {
	f.Helper()
	db := f.admin
	if db == nil {
		db = f.db
	}
	got, err := values(f.ctx, db, "SELECT "+column+" FROM "+f.table+" ORDER BY id")
	if err != nil || got != want {
		f.Errorf("stored %s: got %q, %v; want %q", column, got, err, want)
	}
}

// values joins the one column that text selects with spaces.
func values(ctx context.Context, q querier, text string) (string, error) {
	rows, err := q.QueryContext(ctx, text)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var all []string
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return "", err
		}
		all = append(all, value)
	}
	return strings.Join(all, " "), rows.Err()
}

// await polls until text selects want.
func (f *fixture) await(text, want string) {
	f.Helper()
	for {
		got, err := values(f.ctx, f.db, text)
		if err != nil {
			f.Fatalf("%s never gave %s: %v", text, want, err)
		}
		if got == want {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}
