package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/fuzz/explore/overlay"
	_ "github.com/tidemark-pool/tidemark/pool" // so that a change to these voids go test's cached result
	_ "github.com/tidemark-pool/tidemark/ring"
)

func TestNoScheduleBreaksAnInvariant(t *testing.T) {
	if err := overlay.Run(t.Context(), t.Output(), nil, "-quick"); err != nil {
		t.Fatal(err)
	}
}

func TestAFaultIsFoundAndItsPrintedScheduleReplays(t *testing.T) {
	racyPop := []overlay.Edit{{
		File: "ring/indices.go",
		Old:  "if r.head.CompareAndSwap(head, head+1) {",
		New:  "if r.head.Store(head+1); true {",
	}}
	failure := func(args ...string) string {
		var out strings.Builder
		if err := overlay.Run(t.Context(), &out, racyPop, args...); !errors.Is(err, overlay.ErrViolation) {
			t.Fatalf("got %v, want a violation\n%s", err, &out)
		}
		return out.String()
	}
	found := failure("-run", "ring/push-pop-pop")
	printed := regexp.MustCompile(`-run '(.+)' -replay (\S+)`).FindStringSubmatch(found)
	if printed == nil {
		t.Fatalf("no schedule in\n%s", found)
	}
	replayed := failure("-run", printed[1], "-replay", printed[2])
	if !strings.HasSuffix(found, replayed) || !strings.Contains(replayed, "indices.go:") {
		t.Errorf("found\n%s\nbut replayed\n%s", found, replayed)
	}
}
