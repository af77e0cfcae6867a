package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// judge reads the events of go tool test2json, reports on them to w, and fails
// unless each listed test passed every time, with no subtest skipped.
func judge(w io.Writer, listed []string, events io.Reader, verbose bool) error {
	tests := slices.DeleteFunc(listed, func(name string) bool { return !strings.HasPrefix(name, "Test") })
	passed, spoilt := map[string]bool{}, map[string]bool{}
	printed := map[string]string{}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var event struct{ Action, Test, Output string }
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		test, subtest, _ := strings.Cut(event.Test, "/")
		switch {
		case event.Action == "output" && (verbose || test == ""):
			fmt.Fprint(w, event.Output)
		case event.Action == "output":
			printed[test] += event.Output
		case event.Action == "fail", event.Action == "skip":
			spoilt[test] = true
		case event.Action == "pass" && subtest == "":
			passed[test] = true
		}
	}

	var missed []string
	for _, test := range tests {
		if spoilt[test] || !passed[test] {
			fmt.Fprint(w, printed[test])
			missed = append(missed, test)
		}
	}
	fmt.Fprintf(w, "%d of %d upstream tests passed\n", len(tests)-len(missed), len(tests))
	switch {
	case len(tests) == 0:
		return errors.New("no test matched")
	case len(missed) > 0:
		return fmt.Errorf("failed, skipped or unfinished: %s", strings.Join(missed, " "))
	}
	return nil
}
