package main

import (
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// One connection serves it all only if the copy, the batch and the rows each give it back.
func TestGeneratedCodeRunsOnOneConnectionRunAfterRun(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), &out, server.DSN("pool_max_conns=1", "pool_acquire_timeout=30s")); err != nil {
			t.Fatal(err)
		}
		if got, want := out.String(), "[{ann 7490} {bob 2490}]\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
