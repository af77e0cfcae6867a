package bench_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/cycle"
	"github.com/tidemark-pool/tidemark/pool"
)

func BenchmarkCore(b *testing.B) {
	cycle.RunAll(b, cycle.Shapes(), cycle.Generic()...)
}

// What each feature of the core adds to a cycle.
func BenchmarkFeature(b *testing.B) {
	cycle.RunAll(b, cycle.Shapes()[:2],
		cycle.Core("bare", pool.Config[*cycle.Conn]{DisableController: true, DisableBreaker: true}),
		cycle.Core("default", pool.Config[*cycle.Conn]{}),
		cycle.Core("expiry", pool.Config[*cycle.Conn]{MinIdle: 4, MaxIdleTime: time.Minute, MaxLifetime: time.Hour}),
		cycle.Core("leaks", pool.Config[*cycle.Conn]{LeakThreshold: time.Minute}),
	)
	cycle.RunAll(b, cycle.Shapes()[:1],
		cycle.Core("Prepare", pool.Config[*cycle.Conn]{Prepare: func(context.Context, *cycle.Conn) (bool, error) { return true, nil }}),
		cycle.Core("AfterRelease", pool.Config[*cycle.Conn]{AfterRelease: func(*cycle.Conn) bool { return true }}),
	)
}

func BenchmarkSize(b *testing.B) {
	var shapes []cycle.Shape
	for _, n := range sizes {
		shapes = append(shapes,
			cycle.Shape{Name: fmt.Sprint("oneof", n), Conns: n, Callers: 1},
			cycle.Shape{Name: fmt.Sprint("allof", n), Conns: n, Callers: 1, Together: n})
	}
	cycle.RunAll(b, shapes, cycle.Generic()[:2]...)
}

var sizes = []int{1, 100, 10_000}
