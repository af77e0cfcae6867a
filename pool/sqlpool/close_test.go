package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func TestAPanicInClosingLeavesEverythingClosedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		panicsIn string
		use      func(*testing.T, *fake, *sqlpool.Pool, *sql.DB)
	}{
		"a connection that is replaced before its first use": {"close", func(_ *testing.T, f *fake, _ *sqlpool.Pool, db *sql.DB) {
			f.on("reset", once(driver.ErrBadConn))
			_ = exec(db, "x")
		}},
		"a statement between two loans": {"deallocate", func(t *testing.T, _ *fake, _ *sqlpool.Pool, db *sql.DB) {
			x, y := prepare(t, db, "x"), prepare(t, db, "y")
			ok(t, x.Close())
			ok(t, y.Close())
			_ = exec(db, "x")
		}},
		"a statement of a connection that is closing": {"deallocate", func(t *testing.T, _ *fake, p *sqlpool.Pool, db *sql.DB) {
			prepare(t, db, "x")
			p.Reset()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fake) {
				p, db := f.pool(sqlpool.Config{MaxConns: 1})
				f.on(test.panicsIn, func(context.Context) error { panic("in the driver") })
				func() {
					defer func() { _ = recover() }()
					test.use(t, f, p, db)
				}()
				synctest.Wait()
				f.expect("close", 1)
				f.expect("deallocate", len(f.log("prepare")))
				f.on(test.panicsIn, nil)
				ok(t, exec(db, "x"))
			})
		})
	}
}
