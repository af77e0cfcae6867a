package main

import (
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestEachCustomerIsBilledInItsOwnDatabase(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN()); err != nil {
		t.Fatal(err)
	}
	const want = "[acme globex initech] owe [100 200 300]\na stranger gets: no customer is called \"stranger\"\n"
	if got := out.String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
