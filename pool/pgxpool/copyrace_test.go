package pgxpool_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The server's error arrives while another goroutine still writes rows. This test is for the race detector.
func TestCopyFromThatFailsMidwayHasNoRace(t *testing.T) {
	t.Parallel()
	p := open(t, postgres.DSN("pool_max_conns=1"))
	ok(t, exec(t.Context(), p, "create temporary table t (s text check (s = ''))"))
	row := []any{strings.Repeat("x", 1000)}
	for range 5 {
		endless := pgx.CopyFromFunc(func() ([]any, error) { return row, nil })
		_, err := p.CopyFrom(within(t, patience), pgx.Identifier{"t"}, []string{"s"}, endless)
		var refusal *pgconn.PgError
		if !errors.As(err, &refusal) || refusal.Code != "23514" {
			t.Fatalf("got %v, want a broken constraint", err)
		}
	}
}
