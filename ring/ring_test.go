package ring_test

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/tidemark-pool/tidemark/ring"
)

type queue interface {
	Push(uint32) bool
	Pop() (uint32, bool)
	Cap() int
}

func eachRing(t *testing.T, capacities []int, test func(t *testing.T, build func() queue)) {
	t.Helper()
	for _, n := range capacities {
		t.Run(fmt.Sprint("Ring/", n), func(t *testing.T) { test(t, func() queue { return ring.New[uint32](n) }) })
		t.Run(fmt.Sprint("Indices/", n), func(t *testing.T) { test(t, func() queue { return ring.NewIndices(n) }) })
	}
}

func TestHoldsExactlyItsCapacityInOrderOnEveryLap(t *testing.T) {
	eachRing(t, []int{1, 2, 3, 8, 100}, func(t *testing.T, build func() queue) {
		q := build()
		// Counting down from zero covers the largest value too.
		var in, out uint32
		for range 10 {
			for q.Push(in) {
				in--
			}
			if held := int(out - in); held != q.Cap() {
				t.Fatalf("full at %d items, with a capacity of %d", held, q.Cap())
			}
			for ; out != in; out-- {
				if got, ok := q.Pop(); !ok || got != out {
					t.Fatalf("Pop() = %d, %v; want %d", got, ok, out)
				}
			}
			if got, ok := q.Pop(); ok || got != 0 {
				t.Fatalf("Pop() = %d, %v on an empty ring", got, ok)
			}
		}
	})
}

func TestCapIsNotRoundedUp(t *testing.T) {
	if a, b := ring.New[string](5).Cap(), ring.NewIndices(5).Cap(); a != 5 || b != 5 {
		t.Errorf("got %d and %d, want 5", a, b)
	}
}

func TestPanicsOnACapacityOutOfRange(t *testing.T) {
	eachRing(t, []int{-1, 0, 1<<30 + 1}, func(t *testing.T, build func() queue) {
		defer func() {
			if recover() == nil {
				t.Error("no panic")
			}
		}()
		build()
	})
}

// With as many items as goroutines, and room for no more, there is always an
// item for one that holds none, and room for one that holds one.
func TestIsNeverFalselyEmptyOrFull(t *testing.T) {
	eachRing(t, []int{2, 7, 16}, func(t *testing.T, build func() queue) {
		q := build()
		for i := range q.Cap() {
			q.Push(uint32(i))
		}
		var all sync.WaitGroup
		for range q.Cap() {
			all.Go(func() {
				for range 10_000 {
					if item, ok := q.Pop(); !ok || !q.Push(item) {
						t.Errorf("a call failed; Pop gave %v", ok)
						return
					}
				}
			})
		}
		all.Wait()
	})
}

func TestDeliversEachItemOnceInItsProducersOrder(t *testing.T) {
	const producers, each = 4, 5000
	eachRing(t, []int{1, 3, 64}, func(t *testing.T, build func() queue) {
		q := build()
		var seen [producers * each]atomic.Bool
		var all sync.WaitGroup
		for p := range uint32(producers) {
			all.Go(func() {
				for i := range uint32(each) {
					for !q.Push(p*each + i) {
						runtime.Gosched()
					}
				}
			})
			all.Go(func() {
				var next [producers]uint32
				for range each {
					item, ok := q.Pop()
					for ; !ok; item, ok = q.Pop() {
						runtime.Gosched()
					}
					if seen[item].Swap(true) || item < next[item/each] {
						t.Errorf("item %d came twice, or out of order", item)
					}
					next[item/each] = item
				}
			})
		}
		all.Wait()
	})
}

func TestKeepsNoReferenceToAPoppedValue(t *testing.T) {
	r := ring.New[*[64]byte](4)
	value := new([64]byte)
	reference := weak.Make(value)
	r.Push(value)
	r.Pop()
	runtime.GC()
	if reference.Value() != nil {
		t.Error("the value is still alive")
	}
	runtime.KeepAlive(r)
}

func TestAllocatesOnlyBlocksOfBoxesForAcceptedItems(t *testing.T) {
	const boxesInABlock = 31
	for want, q := range []queue{ring.NewIndices(1), ring.New[uint32](1)} {
		got := testing.AllocsPerRun(100, func() {
			for range boxesInABlock {
				q.Push(1)
				q.Push(2)
				q.Pop()
				q.Pop()
			}
		})
		if int(got) != want {
			t.Errorf("%T: %v allocations, want %d", q, got, want)
		}
	}
}
