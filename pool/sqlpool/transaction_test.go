package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// beginRaw leaves a transaction open on a server that refuses savepoints, so that the statements' text decides.
func beginRaw(t *testing.T, f *fake, db *sql.DB) {
	f.on("exec", func(context.Context) error {
		if calls := f.log("exec"); strings.Contains(calls[len(calls)-1], "SAVEPOINT") {
			return errOrdinary
		}
		return nil
	})
	ok(t, exec(db, "BEGIN"))
}

// database/sql would run the next statement on a new connection, where it commits by itself.
func TestARawTransactionIsNotLostInSilence(t *testing.T) {
	badConnIn := func(kind string) func(*testing.T, *fake, *sql.DB) {
		return func(t *testing.T, f *fake, db *sql.DB) {
			beginRaw(t, f, db)
			f.on(kind, once(driver.ErrBadConn))
		}
	}
	for name, lose := range map[string]func(*testing.T, *fake, *sql.DB){
		"between two statements": badConnIn("reset"),
		"in a statement":         badConnIn("exec"),
		"on a DB that keeps nothing idle": func(t *testing.T, f *fake, db *sql.DB) {
			db.SetMaxIdleConns(0)
			for range 3 {
				ok(t, exec(db, "x"))
				synctest.Wait()
			}
			beginRaw(t, f, db)
		},
	} {
		for _, next := range []string{"INSERT", "COMMIT"} {
			t.Run(name+"/"+next, func(t *testing.T) {
				bubble(t, func(t *testing.T, f *fake) {
					_, db := f.pool(sqlpool.Config{MaxConns: 1})
					lose(t, f, db)
					if err := exec(db, next); err == nil || !strings.Contains(err.Error(), "was lost") {
						t.Errorf("got %v after %q", err, f.log(""))
					}
					ok(t, exec(db, "x"))
				})
			})
		}
	}
}
