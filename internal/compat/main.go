// Command compat runs tests that ship with our pgx dependency, from a temporary
// folder and on a throwaway server: pgxpool's against the drop-in, and stdlib's
// against sqlpool. It fails unless every one ran and passed, apart from those that
// stdlib.go gives a reason for, which must fail. Run it from the module's root.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

var (
	pattern  = flag.String("run", ".", "run only the tests that match this `regexp`")
	count    = flag.String("count", "1", "run each test `n` times")
	verbose  = flag.Bool("v", false, "show the output of tests that pass too")
	upstream = flag.Bool("upstream", false, "test pgx's own packages, to tell a flaky test from a fault of ours")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("compat: ", err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	dir, err := os.MkdirTemp("", "tidemark-compat-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	pg, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pg.Close()) }()

	var failures []error
	matched := false
	for _, s := range []suite{pgxpoolSuite, stdlibSuite} {
		if *upstream {
			s = s.unchanged()
		}
		if err := s.run(ctx, filepath.Join(dir, s.name), pg.DSN()); !errors.Is(err, errNoTests) {
			matched = true
			failures = append(failures, err)
		}
	}
	if !matched {
		return errNoTests
	}
	return errors.Join(failures...)
}

func (s suite) run(ctx context.Context, dir, dsn string) error {
	fmt.Printf("Building pgx's %s tests against %s\n", s.name, s.tested)
	binary, err := s.build(ctx, dir)
	if err != nil {
		return err
	}
	topLevel, _, _ := strings.Cut(*pattern, "/")
	listed, err := output(ctx, dir, binary, "-test.list", topLevel)
	if err != nil {
		return err
	}
	tests := strings.Fields(listed)

	fmt.Println("Running them")
	test := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, binary, append(args, "-test.v=test2json")...)
		cmd.Env = append(os.Environ(), "PGX_TEST_DATABASE="+dsn)
		return cmd.CombinedOutput()
	}
	excused := slices.Sorted(maps.Keys(s.cannotPass))
	printed, exitErr := test("-test.timeout=5m", "-test.run", *pattern, "-test.count", *count, "-test.skip", "^("+strings.Join(excused, "|")+")$")
	for _, name := range excused {
		if slices.Contains(tests, name) {
			// Each runs alone, since it may fail by hanging. judge reads its verdict.
			more, _ := test("-test.timeout=5s", "-test.run", "^"+name+"$")
			printed = append(printed, more...)
		} else if *pattern == "." {
			return fmt.Errorf("pgx has no test %s", name)
		}
	}

	// Run by test2json itself, the tests would ignore Ctrl-C. go tool would build it
	// without the compiler flags in GOFLAGS, and so compile its dependencies again.
	convert := exec.CommandContext(ctx, "go", "run", "cmd/test2json")
	convert.Stdin = bytes.NewReader(printed)
	events, err := convert.Output()
	if err != nil {
		return err
	}
	return errors.Join(judge(os.Stdout, tests, s.cannotPass, bytes.NewReader(events), *verbose), exitErr)
}

// output runs a program in dir and returns what it printed.
func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(text)), nil
}
