//go:build go1.27

package sqldiff_test

import (
	"database/sql"
	"slices"
	"testing"
)

// Only pgx's driver.RowsColumnScanner can fill a slice.
func TestADriverScansItsOwnColumns(t *testing.T) {
	onEachPool(t, setup{}, []*engine{onPgx}, func(f *fixture) {
		f.exec(f.db, "CREATE PROCEDURE letters(INOUT a text[]) LANGUAGE sql AS $$ SELECT '{a,b}'::text[] $$")
		for _, text := range []string{"SELECT string_to_array('a;b', ';')", "CALL letters(NULL)"} {
			check := func(row *sql.Row) {
				var got []string
				if err := row.Scan(&got); err != nil || !slices.Equal(got, []string{"a", "b"}) {
					f.Errorf("%s: got %q, %v", text, got, err)
				}
			}
			check(f.db.QueryRowContext(f.ctx, text))
			stmt, err := f.db.PrepareContext(f.ctx, text)
			f.must(err)
			check(stmt.QueryRowContext(f.ctx))
			f.must(stmt.Close())
		}
	})
}
