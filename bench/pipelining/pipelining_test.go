package pipelining_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/pipelining"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// Every request checks its own result, so this also tests Pipelined under each kind of load.
func TestEachKindOfShapeRuns(t *testing.T) {
	shapes := slices.DeleteFunc(slices.Clone(pipelining.Shapes), func(s pipelining.Shape) bool {
		return strings.HasPrefix(s.Name, "reads") && s.Callers != 4000 || s.Rate > 5000
	})
	for i, s := range shapes {
		if strings.HasPrefix(s.Name, "tenants") { // Logins are most of what a shape costs here.
			shapes[i].TheirConns, shapes[i].OurConns, shapes[i].Callers = 1, 1, min(s.Callers, 8)
		}
	}
	var out strings.Builder
	server := testserver.NewPostgres(t, pipelining.ServerOptions)
	if err := (pipelining.Plan{Turns: 1, Turn: 5 * time.Millisecond}).Print(t.Context(), &out, server, shapes); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), "x "); got != len(shapes) {
		t.Errorf("%d ratios for %d shapes:\n%s", got, len(shapes), &out)
	}
}
