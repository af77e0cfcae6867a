// Command compat runs the pgxpool tests that ship with our pgx dependency
// against the drop-in, from a temporary folder and on a throwaway server. It
// fails unless every one of them ran and passed. Run it from the module's root.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

var (
	pattern  = flag.String("run", ".", "run only the tests that match this `regexp`")
	count    = flag.String("count", "1", "run each test `n` times")
	verbose  = flag.Bool("v", false, "show the output of tests that pass too")
	upstream = flag.Bool("upstream", false, "test upstream's own pool, to tell a flaky test from a fault of ours")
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

	tested := dropIn
	if *upstream {
		tested = upstreamPool
	}
	fmt.Printf("Building pgx's pgxpool tests against %s\n", tested)
	binary, err := buildSuite(ctx, dir, tested)
	if err != nil {
		return err
	}
	topLevel, _, _ := strings.Cut(*pattern, "/")
	listed, err := output(ctx, dir, binary, "-test.list", topLevel)
	if err != nil {
		return err
	}

	pg, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pg.Close()) }()

	fmt.Println("Running them")
	suite := exec.CommandContext(ctx, binary, "-test.v=test2json", "-test.timeout=5m", "-test.run", *pattern, "-test.count", *count)
	suite.Env = append(os.Environ(), "PGX_TEST_DATABASE="+pg.DSN())
	printed, suiteErr := suite.CombinedOutput()

	// Run by test2json itself, the tests would ignore Ctrl-C.
	convert := exec.CommandContext(ctx, "go", "tool", "test2json")
	convert.Stdin = bytes.NewReader(printed)
	events, err := convert.Output()
	if err != nil {
		return err
	}
	return errors.Join(judge(os.Stdout, strings.Fields(listed), bytes.NewReader(events), *verbose), suiteErr)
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
