package main

import (
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestEachReadSeesThePaymentBeforeIt(t *testing.T) {
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	replica := primary.NewStandby(t, testserver.Asynchronous)
	var out strings.Builder
	if err := run(t.Context(), &out, primary.Via(replica.Addr(), primary.Addr()).DSN()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"The total is 500", primary.Addr() + " is a primary", replica.Addr() + " is a replica"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
