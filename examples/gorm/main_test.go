package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestEveryTransferCountsOnceOnAtMost8ConnectionsRunAfterRun(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), &out, server.DSN()); err != nil {
			t.Fatal(err)
		}
		var connections int
		if _, err := fmt.Sscanf(out.String(), "[{ann 5000} {bob 5000}] on %d connections", &connections); err != nil || connections > 8 {
			t.Errorf("got %q", &out)
		}
	}
}
