package sqltext

import (
	"errors"
	"testing"
)

func TestCheckConfined(t *testing.T) {
	for want, texts := range map[error][]string{
		nil: {
			"", ";", "-- commit", "select 1", "select 1 ; ;\n-- the end", "select 1; /* ; */",
			"select ';commit'", "select 'it''s;' || 1", `select ";commit"`, `select "a\" || ';'`, "select 1 -- ; commit",
			"select /* /* ; */ ; */ 1", "select $1, $2", "do $$begin commit; end$$", "select $a$ $$; $b$; $a$",
			`select 'a\' || 'b';`, "select a$b from t;", "committed", "call commit()", `"commit"`,
			"savepoint a", "release a", "rollback to a", "ROLLBACK WORK TO SAVEPOINT a", "prepare p as select 1",
			"copy t from '/stdin'", "select stdin from t",
		},
		errControl: {
			"begin", "BEGIN;", "start transaction", "commit", "commit and chain", "end", "abort", "rollback",
			"rollback and chain", "rollback -- to a", "rollback /* to */ work", "rollback prepared 'to'", "prepare transaction 'a'",
			"/* a /* b */ */commit", "-- a\rcommit", "\f\v commit", "commit/**/", "prepare/**/transaction'a\\'",
		},
		errSeveral: {
			"select 1; commit", ";commit", "select 1;select 2", "select 1 -- a\n; commit", "select ''; commit; --'",
			"select $a$ $a$; commit", "select $1; commit; select $1",
			// Where these quotes end depends on a setting, or on whether $ goes on with a name.
			`select '\'; commit; --'`, `select e'\''; commit; --'`, "select a$$; commit; --$$", "select 1$$;$$",
		},
		errUnfinished: {"select 'a", `select "a`, "select $a$ $b$", "select /* /* */", "select 1; /*"},
		errNUL:        {"rollback\x00 to a", "select '\x00'"},
		errCopy:       {"copy t from stdin", "COPY (select 1) TO STDOUT", "copy t (a, b) from/**/stdin with (format csv)"},
	} {
		for _, sql := range texts {
			if got := CheckConfined(sql); !errors.Is(got, want) {
				t.Errorf("%q: got %v, want %v", sql, got, want)
			}
		}
	}
}
