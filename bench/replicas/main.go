// Command replicas measures a cluster on a throwaway primary and two standbys: what its
// reads cost, where they run, and how quickly it answers a replica's trouble and a promotion.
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
	"text/tabwriter"
	"time"
)

var (
	only = flag.String("run", "", "run only the parts that match this regular expression: reads, quiet, trouble, failover")
	turn = flag.Duration("turn", time.Second, "how long each pool is timed for, in each of three turns")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if *turn <= 0 {
		return errors.New("-turn must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r := &rig{out: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.start(); err != nil {
		return err
	}
	ran := false
	for _, part := range []struct {
		name    string
		measure func(context.Context) error
	}{{"reads", r.reads}, {"quiet", r.quiet}, {"trouble", r.trouble}, {"failover", r.failover}} {
		if !pattern.MatchString(part.name) {
			continue
		}
		ran = true
		fmt.Printf("\n== %s\n", part.name)
		if err := errors.Join(part.measure(ctx), r.out.Flush(), ctx.Err()); err != nil {
			return err
		}
	}
	if !ran {
		return fmt.Errorf("-run %q matches no part", *only)
	}
	return nil
}
