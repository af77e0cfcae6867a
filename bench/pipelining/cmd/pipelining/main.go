// Command pipelining compares Pipelined with pgx's pool on a throwaway PostgreSQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/bench/pipelining"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func main() {
	var plan pipelining.Plan
	only := flag.String("run", "", "run only the shapes that match this regular expression")
	flag.IntVar(&plan.Turns, "turns", 8, "turns of each pool in each shape")
	flag.DurationVar(&plan.Turn, "turn", 250*time.Millisecond, "length of a turn")
	flag.Parse()
	log.SetFlags(0)
	if err := run(plan, *only); err != nil {
		log.Fatal(err)
	}
}

func run(plan pipelining.Plan, only string) (err error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	shapes := slices.DeleteFunc(slices.Clone(pipelining.Shapes), func(s pipelining.Shape) bool { return !pattern.MatchString(s.Name) })
	if len(shapes) == 0 || plan.Turns < 1 || plan.Turn <= 0 {
		return errors.New("-run must match a shape, and -turns and -turn must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server, err := testserver.StartPostgres(pipelining.ServerOptions)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	return plan.Print(ctx, os.Stdout, server, shapes)
}
