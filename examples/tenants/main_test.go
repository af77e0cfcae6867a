package main

import (
	"io"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestTenantsOnOneConnectionSeeOnlyTheirOwnRows(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	login, err := server.CreateRole("app", -1)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), &out, login.DSN("pool_max_conns=1")); err != nil {
			t.Fatal(err)
		}
		if got, want := out.String(), "acme sees [100 250]\nglobex sees [40]\nno tenant sees []\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if err := run(t.Context(), io.Discard, server.DSN()); err == nil || !strings.Contains(err.Error(), "bypasses") {
		t.Errorf("a superuser got %v, want a refusal", err)
	}
}
