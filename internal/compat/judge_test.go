package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestOnlyAFullPassIsAccepted(t *testing.T) {
	for name, c := range map[string]struct {
		listed, events string
		accepted       bool
	}{
		"all pass":                {"TestA TestB BenchmarkC", "pass:TestA pass:TestB", true},
		"one fails":               {"TestA TestB", "pass:TestA fail:TestB", false},
		"one is skipped":          {"TestA TestB", "pass:TestA skip:TestB", false},
		"a subtest is skipped":    {"TestA", "skip:TestA/x pass:TestA", false},
		"one never ends":          {"TestA TestB", "pass:TestA run:TestB pass:TestB/x", false},
		"one fails and then not":  {"TestA", "fail:TestA pass:TestA", false},
		"an excused one fails":    {"TestA TestX", "pass:TestA run:TestX fail:TestX", true},
		"an excused one hangs":    {"TestX", "run:TestX", true},
		"it never begins":         {"TestA TestX", "pass:TestA", false},
		"an excused one passes":   {"TestA TestX", "pass:TestA run:TestX pass:TestX", false},
		"it passes only once":     {"TestX", "run:TestX fail:TestX run:TestX pass:TestX", false},
		"it is skipped":           {"TestX", "run:TestX skip:TestX", false},
		"another fails beside it": {"TestA TestX", "fail:TestA run:TestX fail:TestX", false},
		"there is nothing to run": {"", "pass:", false},
	} {
		var events strings.Builder
		for event := range strings.FieldsSeq(c.events) {
			action, test, _ := strings.Cut(event, ":")
			fmt.Fprintf(&events, "{\"Action\":%q,\"Test\":%q}\n", action, test)
		}
		err := judge(io.Discard, strings.Fields(c.listed), map[string]string{"TestX": "a reason"}, strings.NewReader(events.String()), false)
		if (err == nil) != c.accepted {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
