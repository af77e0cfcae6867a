package main

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/scenario"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

func TestTheCommandRunsAScenarioOnAllFourPools(t *testing.T) {
	var out, progress strings.Builder
	if err := run(t.Context(), []string{"-variant", "Base", "close"}, &out, &progress); err != nil && !errors.Is(err, errMissed) { // one target is a time
		t.Fatalf("%v\n%s", err, &out)
	}
	table := regexp.MustCompile(`(?s)pgxpool +Tidemark.*close \(base\).*not woken +\d+ +0 +0 +met.*database/sql +sqlpool.*\d+ targets met`)
	if !table.MatchString(out.String()) || !strings.Contains(progress.String(), "[2/2] close (base): sqlpool") {
		t.Errorf("progress:\n%s\ntable:\n%s", &progress, &out)
	}
}

func TestAMissShowsInTheTable(t *testing.T) {
	var out strings.Builder
	figures := map[subject.Kind]scenario.Figures{subject.DropIn: {scenario.Failed: 3}}
	missed := printTable(&out, []row{{scenario.All()[0], scenario.Base, subject.DropIn, subject.Pgxpool, figures}})
	if missed != 1 || !regexp.MustCompile(`failed +- +3 +0 +MISSED`).MatchString(out.String()) {
		t.Errorf("%d missed in\n%s", missed, &out)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"kiled":            `"kiled"`,
		"killed -repeat 3": "flags come first",
		"-variant huge":    `"huge"`,
		"-repeat 0":        "-repeat is 0",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s in it", args, err, want)
		}
	}
}
