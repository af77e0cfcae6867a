package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// The interfaces from before contexts.
type (
	oldExecer  = driver.Execer          //nolint:staticcheck // Under test.
	oldQueryer = driver.Queryer         //nolint:staticcheck // Under test.
	converter  = driver.ColumnConverter //nolint:staticcheck // Under test.
)

type sessionKeeper interface {
	driver.SessionResetter
	driver.Validator
}

// with is a connection that has the methods of driver.Conn and no others.
type with = driver.Conn

var connKinds = map[string]func(c *fakeConn) driver.Conn{
	"everything": func(c *fakeConn) driver.Conn { return c },
	"nothing":    func(c *fakeConn) driver.Conn { return struct{ with }{c} },
	"no contexts": func(c *fakeConn) driver.Conn {
		return struct {
			with
			oldExecer
			oldQueryer
		}{c, c, c}
	},
	"exec": func(c *fakeConn) driver.Conn {
		return struct {
			with
			driver.ExecerContext
			driver.SessionResetter
		}{c, c, c}
	},
	"query": func(c *fakeConn) driver.Conn {
		return struct {
			with
			driver.QueryerContext
			driver.Validator
		}{c, c, c}
	},
	"session": func(c *fakeConn) driver.Conn {
		return struct {
			with
			sessionKeeper
			driver.NamedValueChecker
		}{c, c, c}
	},
	"session and exec": func(c *fakeConn) driver.Conn {
		return struct {
			with
			sessionKeeper
			oldExecer
		}{c, c, c}
	},
	"session and query": func(c *fakeConn) driver.Conn {
		return struct {
			with
			sessionKeeper
			oldQueryer
		}{c, c, c}
	},
}

var stmtKinds = map[string]func(s *fakeStmt) driver.Stmt{
	"everything": func(s *fakeStmt) driver.Stmt { return s },
	"nothing":    func(s *fakeStmt) driver.Stmt { return struct{ driver.Stmt }{s} },
	"checker": func(s *fakeStmt) driver.Stmt {
		return struct {
			driver.Stmt
			driver.NamedValueChecker
		}{s, s}
	},
	"converter": func(s *fakeStmt) driver.Stmt {
		return struct {
			driver.Stmt
			converter
		}{s, s}
	},
}

// A script uses a DB, and tells see each result.
type script func(t *testing.T, f *fake, db *sql.DB, see func(any, error))

var argumentLists = [][]any{
	{1}, {sql.Named("n", 1)}, {forConn{}}, {forStmt{}}, {forColumn{}}, {option{}, 1}, {sql.NullString{}}, {}, {1, 2},
}

func drain(rows *sql.Rows, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	types, err := rows.ColumnTypes()
	return types[0].DatabaseTypeName(), errors.Join(err, rows.Close())
}

func affected(result sql.Result, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return result.RowsAffected()
}

var scripts = map[string]script{
	"arguments": func(t *testing.T, _ *fake, db *sql.DB, see func(any, error)) {
		for _, args := range argumentLists {
			see(affected(db.ExecContext(t.Context(), "update ?", args...)))
			see(drain(db.QueryContext(t.Context(), "select ?", args...)))
		}
	},
	"prepared arguments": func(t *testing.T, _ *fake, db *sql.DB, see func(any, error)) {
		stmt := prepare(t, db, "select ?")
		for _, args := range argumentLists {
			see(affected(stmt.ExecContext(t.Context(), args...)))
			see(drain(stmt.QueryContext(t.Context(), args...)))
		}
	},
	"transactions": func(t *testing.T, _ *fake, db *sql.DB, see func(any, error)) {
		shared := prepare(t, db, "shared")
		for _, opts := range []*sql.TxOptions{nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}, nil} {
			tx, err := db.BeginTx(t.Context(), opts)
			if see(nil, err); err != nil {
				continue
			}
			see(nil, run(tx.StmtContext(t.Context(), shared)))
			own, err := tx.PrepareContext(t.Context(), "copy")
			ok(t, err)
			see(nil, run(own))
			see(nil, own.Close())
			see(nil, tx.Commit())
		}
	},
	"a cancelled transaction": func(t *testing.T, _ *fake, db *sql.DB, see func(any, error)) {
		conn := borrow(t, db)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := conn.BeginTx(ctx, nil)
		see(nil, err)
		cancel()
		synctest.Wait()
		see(nil, conn.PingContext(t.Context()))
		see(nil, conn.Close())
		see(nil, exec(db, "next"))
	},
	"a context that ends during a call": func(t *testing.T, f *fake, db *sql.DB, see func(any, error)) {
		during := func(kind string) context.Context {
			ctx, cancel := context.WithCancel(t.Context())
			f.on(kind, func(context.Context) error {
				cancel()
				return nil
			})
			return ctx
		}
		_, err := db.BeginTx(during("begin"), nil)
		see(nil, err)
		_, err = db.PrepareContext(during("prepare"), "x")
		see(nil, err)
		conn := borrow(t, db)
		defer conn.Close()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		see(affected(conn.ExecContext(ended, "y")))
	},
	"a panic or ErrBadConn in Raw": func(t *testing.T, _ *fake, db *sql.DB, see func(any, error)) {
		for _, f := range []func(any) error{func(any) error { return driver.ErrBadConn }, func(any) error { panic("in Raw") }} {
			func() {
				defer func() { see(recover(), nil) }()
				conn, err := db.Conn(context.WithoutCancel(t.Context()))
				ok(t, err)
				see(nil, conn.Raw(f))
			}()
			see(nil, exec(db, "next"))
		}
	},
	"an invalid connection": func(_ *testing.T, f *fake, db *sql.DB, see func(any, error)) {
		see(nil, exec(db, "first"))
		f.conns[0].invalid.Store(true)
		see(nil, exec(db, "second"))
		see(nil, exec(db, "third"))
	},
}

// failing is a script in which the first call of a kind fails.
func failing(kind string, err error) script {
	return func(t *testing.T, f *fake, db *sql.DB, see func(any, error)) {
		ok(t, db.PingContext(t.Context())) // only the pool resets a first loan
		f.on(kind, once(err))
		for range 2 {
			see(nil, db.PingContext(t.Context()))
			see(nil, exec(db, "update ?", 1))
			see(drain(db.QueryContext(t.Context(), "select ?", 1)))
			for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
				tx, err := db.BeginTx(t.Context(), nil)
				if err == nil {
					err = end(tx)
				}
				see(nil, err)
			}
		}
	}
}

// play returns what the script saw, and the calls that the driver got.
func play(t *testing.T, s script, f *fake, pooled bool) (transcript []string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f.t = t
		var db *sql.DB
		if pooled {
			_, db = f.pool(sqlpool.Config{MaxConns: 1})
		} else {
			db = sql.OpenDB(f)
			defer db.Close()
		}
		s(t, f, db, func(result any, err error) {
			synctest.Wait() // the pool closes connections in the background
			// What a driver cannot do is refused in other words.
			if errors.Is(err, errors.ErrUnsupported) || err != nil && strings.HasPrefix(err.Error(), "sql: driver does not") {
				err = errors.ErrUnsupported
			}
			transcript = append(transcript, fmt.Sprint(result, err))
		})
		calls := f.log("")
		for i, call := range calls {
			if firstLoan := i > 0 && calls[i-1] == "connect"; !pooled || !firstLoan || !strings.HasPrefix(call, "reset") {
				transcript = append(transcript, call)
			}
		}
	})
	return transcript
}

func TestDriverAndCallerSeeWhatTheyWouldWithoutThePool(t *testing.T) {
	all := maps.Clone(scripts)
	for _, kind := range []string{"reset", "ping", "prepare", "exec", "query", "run", "fetch", "finish", "begin", "commit", "rollback"} {
		all["ErrBadConn from "+kind] = failing(kind, driver.ErrBadConn)
		all["an error from "+kind] = failing(kind, errOrdinary)
	}
	for name, s := range all {
		t.Run(name, func(t *testing.T) {
			for connKind, showConn := range connKinds {
				for stmtKind, showStmt := range stmtKinds {
					for _, skips := range []bool{false, true} {
						want := play(t, s, &fake{showConn: showConn, showStmt: showStmt, skips: skips}, false)
						got := play(t, s, &fake{showConn: showConn, showStmt: showStmt, skips: skips}, true)
						if !slices.Equal(got, want) {
							t.Fatalf("connection with %s, statement with %s, ErrSkip %t:\n%s\n\nwithout the pool:\n%s",
								connKind, stmtKind, skips, strings.Join(got, "\n"), strings.Join(want, "\n"))
						}
					}
				}
			}
		})
	}
}
