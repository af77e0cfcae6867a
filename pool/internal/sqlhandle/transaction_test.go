package sqlhandle

import "testing"

func TestOnlyAStatementThatCannotBeginATransactionIsLoneDML(t *testing.T) {
	for query, want := range map[string]bool{
		"\n\tSELECT 1;\n":                   true,
		"-- name: Pay :one\nupdate t set a": true,
		"select 1; begin":                   false,
		"-- select\nbegin":                  false,
		"-- select":                         false,
		"/*! begin */ select":               false,
		"call p()":                          false,
		"":                                  false,
	} {
		if got := isLoneDML(query); got != want {
			t.Errorf("%q: got %t", query, got)
		}
	}
}
