package linear_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/fuzz/linear"
	"github.com/tidemark-pool/tidemark/ring"
)

// together runs each on several goroutines that start at once, with seeded randomness.
func together(seed, goroutines int, each func(*rand.Rand)) {
	var all sync.WaitGroup
	start := make(chan struct{})
	for g := range goroutines {
		all.Go(func() {
			<-start
			each(rand.New(rand.NewPCG(uint64(seed), uint64(g))))
		})
	}
	close(start)
	all.Wait()
}

func TestRingsAreLinearizableOnRealGoroutines(t *testing.T) {
	for name, build := range map[string]func(int) linear.Ring{
		"Ring":    func(n int) linear.Ring { return ring.New[uint32](n) },
		"Indices": func(n int) linear.Ring { return ring.NewIndices(n) },
	} {
		for capacity := 1; capacity <= 3; capacity++ {
			t.Run(fmt.Sprint(name, capacity), func(t *testing.T) {
				for seed := range 100 {
					q := linear.NewQueue(build(capacity))
					together(seed, 3, func(r *rand.Rand) {
						for range 100 {
							[]func(){q.Push, q.Pop}[r.IntN(2)]()
						}
					})
					if err := q.Check(); err != nil {
						t.Fatal(err)
					}
				}
			})
		}
	}
}

func TestDequeIsLinearizableOnRealGoroutines(t *testing.T) {
	for seed := range 300 {
		d := linear.NewDeque(ring.NewDeque(1 + seed%5))
		calls := []func(){d.Push, d.Push, d.PopNewest, d.Pop, d.Len}
		together(seed, 3, func(r *rand.Rand) {
			for range 100 {
				calls[r.IntN(len(calls))]()
			}
		})
		if err := d.Check(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBreakerIsLinearizableOnRealGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range 1000 {
			cfg := breaker.Config{Failures: 2, Window: time.Second, OpenFor: time.Second, Probes: 1 + seed%2, ProbeTimeout: 2 * time.Second}
			actual, err := breaker.New(cfg)
			if err != nil {
				t.Fatal(err)
			}
			b := linear.NewBreaker(actual, cfg, time.Now)
			for round, pause := range []int{1, 1, 11, 1, 2} {
				together(seed*8+round, 3, func(r *rand.Rand) { exercise(b, r) })
				time.Sleep(time.Duration(pause) * time.Second)
			}
			if err := b.Check(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func exercise(b *linear.Breaker, r *rand.Rand) {
	outcomes := []breaker.Outcome{breaker.Success, breaker.Ignored, breaker.Failure, breaker.Failure, breaker.Failure}
	for range 2 {
		pass := b.Allow()
		if r.IntN(12) == 0 {
			b.Set(breaker.State(r.IntN(3)))
		}
		if r.IntN(3) > 0 {
			b.Report(pass, outcomes[r.IntN(len(outcomes))])
		}
		b.State()
	}
}

// forgetful claims to be empty though it is not.
type forgetful struct{ linear.Ring }

func (forgetful) Pop() (uint32, bool) { return 0, false }

func TestAFalselyEmptyQueueIsRejected(t *testing.T) {
	q := linear.NewQueue(forgetful{ring.NewIndices(1)})
	q.Push()
	q.Pop()
	if q.Check() == nil {
		t.Fatal("the history was accepted")
	}
}
