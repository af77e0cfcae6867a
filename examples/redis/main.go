// Redis is a Redis client on pool.Pool. It counts to 10,000 from 100 goroutines,
// in the key tidemark:example, and says how many connections that took.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"golang.org/x/sync/errgroup"
)

const key = "tidemark:example"

func main() {
	addr := flag.String("addr", "127.0.0.1:6379", "the server's host:port")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, *addr); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, addr string) error {
	cache, err := newClient(addr)
	if err != nil {
		return err
	}
	defer cache.pool.Close()

	if err := cache.set(ctx, key, "0"); err != nil {
		return err
	}
	var callers errgroup.Group
	callers.SetLimit(100)
	for range 10_000 {
		callers.Go(func() error {
			_, err := cache.incr(ctx, key)
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	count, err := cache.get(ctx, key)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "counted to %s on %d connections\n", count, cache.pool.Stats().Dials)
	return err
}
