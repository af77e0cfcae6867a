package metrics_test

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

func ExampleHistogram() {
	h := metrics.NewHistogram()
	h.Add(time.Millisecond) // a bound belongs to the bucket that it ends
	h.Add(2 * time.Millisecond)
	h.Add(time.Minute)
	fmt.Printf("%+v\n", h.Snapshot())
	// Output: {Buckets:[0 0 1 1 0 0 0 0 0 0 0 1] Count:3 Seconds:60.003 Shortest:1ms Longest:1m0s}
}
