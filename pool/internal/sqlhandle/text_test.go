package sqlhandle

import (
	"strings"
	"testing"
)

func TestTheSessionIsAskedAfterAnyStatementThatMayBeginATransaction(t *testing.T) {
	for query, want := range map[string]bool{
		"BEGIN": true, "\n\tbegin ;": true, "savepoint s": true, "XA START 'x'": true, "set autocommit=0": true,
		"# why\nSTART TRANSACTION": true, "/* first; then */ BEGIN": true, "/*!40101 SET autocommit=0 */": true,
		"/* a /* nested */ select */ BEGIN": true, `select 'C:\'; begin`: true, "select 1; -- why\nbegin": true,
		"call pay(1)": true, "again: loop": true, "select 1;;begin": true, "\ufeffBEGIN": true,

		"": false, "/*": false, "select 'begin'": false, "begin_day()": false, "-- name: Pay\nupdate t set n = 1;": false,
		"/* trace */ insert into t values (1); select 2;\n": false, "(select 1) union (select 2)": false,
		strings.Repeat("select 1;", 100_000): false,
	} {
		if got := mayBeginTransaction(query); got != want {
			t.Errorf("%.50q: got %t", query, got)
		}
	}
}

func TestTheTextDecidesForAServerThatCannotBeAsked(t *testing.T) {
	for _, c := range []struct {
		query   string
		was, is bool
	}{
		{"BEGIN", false, true}, {"begin tran t1", false, true}, {"START TRANSACTION; update t;", false, true},
		{"update t", true, true}, {"ROLLBACK TO s", true, true}, {"COMMIT AND CHAIN", true, true},
		{"BEGIN; update t; COMMIT;", false, false}, {"BEGIN pay(1); END;", false, false}, {"START REPLICA", false, false},
		{"commit", true, false}, {"/* why */ rollback work;", true, false}, {"insert into t values ('a; begin')", false, false},
	} {
		if got := leavesTransactionOpen(c.query, c.was); got != c.is {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
