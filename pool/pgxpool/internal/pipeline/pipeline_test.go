package pipeline

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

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
		if got := shareable(sql); got != want {
			t.Errorf("%q: got %v", sql, got)
		}
	}
}

func connect(t *testing.T) *Conn {
	conn, err := pgx.Connect(t.Context(), testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	c, err := NewConn(conn, new(monitor.Monitor))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPgxHasThePrivateFields(t *testing.T) { connect(t) }

// No text that shareable accepts is known to do this, so the test slips one past it.
func TestNothingInsideAStrayTransactionSucceeds(t *testing.T) {
	c := connect(t)
	var load batch.Load
	load.Members.Store(batch.MaxSize)
	var calls []*Call
	for _, text := range []string{"select 1", "begin", "select 2", "commit", "select 3"} {
		call := new(Calls).New(t.Context(), Exec, "select 0", nil)
		call.text = text
		call.Member.Reset(t.Context(), &load)
		if calls = append(calls, call); len(calls) > 1 {
			calls[0].Member.Take(call.Member, make(chan struct{}), 0)
		}
	}
	if err := c.Run(calls[0].Member.Batch()); err != nil {
		t.Fatal(err)
	}
	for i, call := range calls {
		if _, err := call.Tag(); errors.Is(err, errInTransaction) != (i > 0) {
			t.Errorf("statement %d: %v", i, err)
		}
	}
	if !c.Broken() {
		t.Error("the connection may be used again")
	}
}
