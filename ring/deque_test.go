package ring_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/tidemark-pool/tidemark/ring"
)

// At the largest capacity the run also passes through every size, and uses up several versions.
func TestDequeBehavesAsASlice(t *testing.T) {
	for _, capacity := range []int{1, 2, 3, 8, 100, 1 << 16} {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, uint64(capacity)))
			d := ring.NewDeque(capacity)
			var want []uint32
			var wasFull, wasEmpty bool
			for _, pushesInTen := range []int{5, 8, 5, 1, 8} {
				for range max(1000, 2*capacity) {
					switch n := len(want); {
					case random.IntN(10) < pushesInTen:
						item := []uint32{0, 1<<16 - 1, random.Uint32N(1 << 16)}[random.IntN(3)]
						if ok := d.Push(item); ok != (n < capacity) {
							t.Fatalf("Push() = %v with %d items", ok, n)
						} else if ok {
							want = append(want, item)
						}
						wasFull = wasFull || n == capacity
					case n == 0:
						wasEmpty = true
						wantPop(t, d.PopNewest, 0, false)
						wantPop(t, d.PopOldest, 0, false)
					case random.IntN(2) == 0:
						wantPop(t, d.PopNewest, want[n-1], true)
						want = want[:n-1]
					default:
						wantPop(t, d.PopOldest, want[0], true)
						want = want[1:]
					}
					if d.Len() != len(want) {
						t.Fatalf("Len() = %d, want %d", d.Len(), len(want))
					}
				}
			}
			if !wasFull || !wasEmpty {
				t.Errorf("the run reached full: %v, and empty: %v", wasFull, wasEmpty)
			}
		})
	}
}

func wantPop(t *testing.T, pop func() (uint32, bool), want uint32, wantOK bool) {
	if got, ok := pop(); got != want || ok != wantOK {
		t.Helper()
		t.Fatalf("popped %d, %v; want %d, %v", got, ok, want, wantOK)
	}
}

// Each goroutine pushes before it pops, so there is always room and always an item.
func TestDequeNeitherLosesNorRepeatsItemsAndIsNeverFalselyEmptyOrFull(t *testing.T) {
	const goroutines, each = 8, 3
	// The ballast makes the version short, so that it runs out many times.
	for _, ballast := range []uint32{0, 1<<16 - goroutines*each} {
		capacity := ballast + goroutines*each
		d := ring.NewDeque(int(capacity))
		for item := range ballast {
			d.Push(item)
		}
		var all sync.WaitGroup
		for g := range uint32(goroutines) {
			all.Go(func() {
				first := ballast + g*each
				held := [each]uint32{first, first + 1, first + 2}
				for round := 0; ; round++ {
					for _, item := range held {
						if !d.Push(item) {
							t.Error("falsely full")
						}
					}
					if round == 3000 {
						return
					}
					for i, pop := range [each]func() (uint32, bool){d.PopNewest, d.PopOldest, d.PopNewest} {
						var ok bool
						if held[i], ok = pop(); !ok {
							t.Error("falsely empty")
						}
					}
				}
			})
		}
		all.Wait()
		seen := map[uint32]bool{}
		for item, ok := d.PopOldest(); ok; item, ok = d.PopOldest() {
			seen[item] = true
		}
		if len(seen) != int(capacity) {
			t.Errorf("%d different items are left of %d", len(seen), capacity)
		}
	}
}

func TestDequePanicsOutOfRange(t *testing.T) {
	for name, call := range map[string]func(){
		"no capacity":    func() { ring.NewDeque(0) },
		"large capacity": func() { ring.NewDeque(1<<16 + 1) },
		"large item":     func() { ring.NewDeque(1).Push(1 << 16) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			call()
		})
	}
}

// travel keeps two or three items in d, and moves them round the ring.
func travel(d *ring.Deque, steps int) {
	for range steps {
		for d.Len() < 3 {
			d.Push(1)
		}
		d.PopOldest()
	}
}

func TestDequeAllocatesNothingOnceItHasGrown(t *testing.T) {
	d := ring.NewDeque(10_000)
	if got := testing.AllocsPerRun(1, func() { travel(d, 100_000) }); got != 0 {
		t.Errorf("%v allocations", got)
	}
}

func TestDequeMemoryFollowsItsItemsNotItsCapacity(t *testing.T) {
	const deques = 5000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range deques {
		travel(ring.NewDeque(10_000), 50)
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / deques; each > 640 {
		t.Errorf("each deque allocated %d bytes", each)
	}
}
