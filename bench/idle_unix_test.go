//go:build unix

package bench_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/pool"
)

// The processor time that the process uses in a second while its pool is unused.
func BenchmarkIdle(b *testing.B) {
	for _, size := range sizes {
		b.Run(fmt.Sprint("conns=", size), func(b *testing.B) {
			p := cycle.NewCore(b, pool.Config[*cycle.Conn]{MaxConns: size, MinIdle: size})
			fill(b, p, size)
			memoryInUse()
			time.Sleep(2 * time.Second) // for the controller to see that the pool is at rest
			before := processorTime(b)
			for b.Loop() {
				time.Sleep(3 * time.Second)
			}
			b.ReportMetric(float64(processorTime(b)-before)/b.Elapsed().Seconds(), "cpu-ns/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
