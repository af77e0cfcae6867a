package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Planting the faults takes too long for every run of the tests. This finds those that could not be planted or caught.
func TestEachMutantHasItsPlaceAndItsScenario(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	files, _ := filepath.Glob("../explore/scenarios/*.go") // It fails only on a bad pattern.
	tests, _ := filepath.Glob("../freshness/*_test.go")
	var scenarios strings.Builder
	for _, name := range append(files, tests...) {
		scenarios.WriteString(read(name))
	}
	for _, m := range allMutants() {
		isTest := strings.Contains(scenarios.String(), "func "+m.scenario+"(")
		if !isTest && !strings.Contains(scenarios.String(), strconv.Quote(m.scenario)) {
			t.Errorf("%s: there is no scenario %s", m.name, m.scenario)
		}
		for _, e := range m.edits {
			if !strings.Contains(read(filepath.Join("../..", e.File)), e.Old) {
				t.Errorf("%s: %s does not contain %q", m.name, e.File, e.Old)
			}
		}
	}
}
