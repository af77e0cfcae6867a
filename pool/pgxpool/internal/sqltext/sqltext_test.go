package sqltext

import "testing"

func TestShareable(t *testing.T) {
	for sql, want := range map[string]bool{
		"select 1":                           true,
		" (SELECT\n1);\n":                    true,
		"-- name: A; :one\nupdate t set n=1": true,
		"/* a; */with x as (select) table x": true,
		"values(1)":                          true,

		"":                            false,
		"begin":                       false,
		"commit":                      false,
		"call p()":                    false,
		"copy t from stdin":           false,
		"select 1; begin":             false,
		"select ';' || 1":             false,
		"select_user":                 false,
		"select 1\x00":                false,
		"-- select\rbegin":            false,
		"-- select 1":                 false,
		"/*/ select 1":                false,
		"/* /* */ select 1 */ begin":  false,
		"/* /*/ select 1 */ */ begin": false,
	} {
		if got := Shareable(sql); got != want {
			t.Errorf("%q: got %v", sql, got)
		}
	}
}
