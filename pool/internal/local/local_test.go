package local

import (
	"context"
	"fmt"
	"testing"
)

func with(pairs ...string) *Settings {
	ctx := context.Background()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		ctx = With(ctx, pairs[0], pairs[1])
	}
	return From(ctx)
}

func TestTheLastValueOfANameCounts(t *testing.T) {
	s := with("a.x", "1", "role", "r", "A.X", "", "a.É", "2", "a.é", "3")
	const want = `[["role" "r"] ["A.X" ""] ["a.É" "2"] ["a.é" "3"]]`
	if got := fmt.Sprintf("%q", s.List()); got != want || s.Size() != 18 {
		t.Errorf("got %s of size %d, want %s", got, s.Size(), want)
	}
	if s.List()[1][1] == nil {
		t.Error("an empty value would be sent as NULL, which resets a setting")
	}
}

func TestAContextKeepsItsOwnSettings(t *testing.T) {
	parent := With(t.Context(), "a.x", "1")
	From(With(parent, "a.x", "2")).List()
	if got := fmt.Sprintf("%s", From(parent).List()); got != "[[a.x 1]]" {
		t.Errorf("the parent has %s", got)
	}
	if From(Without(parent)) != nil {
		t.Error("Without has left settings")
	}
	if got := fmt.Sprintf("%s", From(With(Without(parent), "a.y", "2")).List()); got != "[[a.y 2]]" {
		t.Errorf("after Without there is %s", got)
	}
}

func TestScopesDifferOnlyWhereAStatementMayMeanSomethingElse(t *testing.T) {
	groups := [][]*Settings{
		{nil},
		{with("a.x", "1"), with("a.x", "2"), with("application_name", "n"), with("Lock_Timeout", "1s")},
		{with("role", "a"), with("ROLE", "a", "a.x", "1"), with("role", "b", "role", "a")},
		{with("role", "A")},
		{with("search_path", "a")},
		{with("role", "a", "search_path", "a")},
		{with("search_path", `a""role"="a`)},
		{with("TimeZone", "UTC")},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, s := range group {
				if same := s.Scope() == other[0].Scope(); same != (i == j) {
					t.Errorf("%s and %s have the same scope: %v", s.List(), other[0].List(), same)
				}
			}
		}
	}
}

func TestLacks(t *testing.T) {
	has := with("a.x", "1", "a.y", "2")
	for _, c := range []struct {
		has, asked *Settings
		want       string
	}{
		{nil, nil, ""},
		{has, nil, ""},
		{has, has, ""},
		{has, with("A.Y", "2"), ""},
		{has, with("a.x", "9", "a.x", "1"), ""},
		{has, with("a.x", "1", "a.y", "3"), "a.y"},
		{has, with("a.z", ""), "a.z"},
		{nil, with("a.x", ""), "a.x"},
	} {
		if name, found := c.has.Lacks(c.asked); name != c.want || found != (c.want != "") {
			t.Errorf("%s asked for %s: got %q and %v", c.has.List(), c.asked.List(), name, found)
		}
	}
}
