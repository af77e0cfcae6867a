package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/pipelining"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/bench/sim"
)

type options struct {
	ownServer       bool
	report, picture string
	knee            []sim.Moment // for the report
}

func main() {
	var o options
	flag.BoolVar(&o.ownServer, "own-server", false, "use the server in "+dsnVariable+", gently")
	flag.StringVar(&o.report, "report", filepath.Join("out", "report.html"), "write the report to this `file`")
	flag.StringVar(&o.picture, "picture", "", "also write the report's charts to this PNG `file`")
	flag.Parse()
	if flag.NArg() > 0 { // not quoted, since it may be a connection string
		fmt.Fprintln(os.Stderr, "demo: it takes no arguments; for your own server, use make demo DSN=...")
		os.Exit(2)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))

	// The simulator's virtual time needs a *testing.T, which only the testing package can make.
	demo := testing.InternalTest{Name: "demo", F: func(t *testing.T) { //nolint:thelper // It is no helper.
		o.knee = sim.MovingKnee(t)
		os.Exit(runUntilInterrupted(o))
	}}
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{demo}, nil, nil)
}

func runUntilInterrupted(o options) (exitCode int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return 1
	}
	return 0
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	var s *stage
	if o.ownServer {
		s, err = ownServer(ctx, os.Getenv(dsnVariable))
	} else {
		fmt.Fprintln(out, "Starting a throwaway PostgreSQL")
		s, err = throwawayServer()
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.present(ctx, o, out); err != nil || s.throwaway == nil {
		return err
	}
	return s.presentPipelining(ctx, out, 250*ms)
}

// presentPipelining compares the pools on healthy point reads. It creates tables, so it needs a throwaway server.
func (s *stage) presentPipelining(ctx context.Context, out io.Writer, turn time.Duration) error {
	fmt.Fprintln(out, "\nHealthy queries, through pgxpool and through Tidemark's Pipelined()")
	return pipelining.Plan{Turns: 2, Turn: turn}.Print(ctx, out, s.throwaway, pipelining.Shapes[:3])
}

// present plays the script on both pools, and writes what came of it.
func (s *stage) present(ctx context.Context, o options, out io.Writer) error {
	fmt.Fprintln(out, s.script.summary())
	c := comparison{script: s.script, knee: o.knee}
	for i, kind := range []subject.Kind{subject.Pgxpool, subject.DropIn} {
		var err error
		if c.runs[i], err = s.record(ctx, kind, out); err != nil {
			return err
		}
	}
	c.printTable(out)

	if o.picture != "" {
		if err := writeFile(o.picture, c.writePicture); err != nil {
			return err
		}
		fmt.Fprintln(out, "Picture:", o.picture)
	}
	if err := writeFile(o.report, c.writeReport); err != nil {
		return err
	}
	fmt.Fprintln(out, "Report:", o.report)
	return nil
}

// A comparison is one script's run on pgxpool, and then on Tidemark.
type comparison struct {
	script script
	runs   [2]recording
	knee   []sim.Moment
}

func writeFile(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
