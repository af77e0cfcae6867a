package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

var errNoTests = errors.New("no test matched")

// judge reads the events of go tool test2json, reports on them to w, and fails
// unless each listed test passed every time, with no subtest skipped. A test
// in cannotPass must instead fail or never end.
func judge(w io.Writer, listed []string, cannotPass map[string]string, events io.Reader, verbose bool) error {
	tests := slices.DeleteFunc(listed, func(name string) bool { return !strings.HasPrefix(name, "Test") })
	began, passed, spoilt := map[string]bool{}, map[string]bool{}, map[string]bool{}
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
			began[test] = began[test] && event.Action != "skip"
		case event.Action == "run" && subtest == "":
			began[test] = true
		case event.Action == "pass" && subtest == "":
			passed[test] = true
		}
	}

	var problems []error
	passes := 0
	for _, test := range tests {
		switch reason, excused := cannotPass[test]; {
		case excused && began[test] && !passed[test]:
			fmt.Fprintf(w, "%s cannot pass: %s\n", test, reason)
		case excused:
			problems = append(problems, fmt.Errorf("%s is listed as unable to pass, and did not fail", test))
		case spoilt[test] || !passed[test]:
			fmt.Fprint(w, printed[test])
			problems = append(problems, fmt.Errorf("%s failed, was skipped or did not finish", test))
		default:
			passes++
		}
	}
	fmt.Fprintf(w, "%d of %d upstream tests passed\n", passes, len(tests))
	if len(tests) == 0 {
		return errNoTests
	}
	return errors.Join(problems...)
}
