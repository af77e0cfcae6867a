// Command explore runs small scenarios on the shipped ring, breaker and pool under
// every interleaving of their atomic steps, up to a bound on preemptions.
//
//	go run ./explore                              the whole search
//	go run ./explore -quick                       the part that go test runs
//	go run ./explore -run reset -extra 1          some scenarios, one preemption deeper
//	go run ./explore -run NAME -replay SCHEDULE   one schedule again, step by step
//
// It builds ./explore/scenarios through an overlay, and passes its arguments on.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/tidemark-pool/tidemark/fuzz/explore/overlay"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := overlay.Run(ctx, os.Stdout, nil, os.Args[1:]...)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "explore:", err)
		os.Exit(1)
	}
}
