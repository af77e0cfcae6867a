package pool

import "sync/atomic"

// An idleStack is a Treiber stack of slots. Last in, first out is what lets
// the connections that are not needed sink and age; a queue would rotate
// through them all and keep every one in use.
//
// The head holds the top slot's index plus one, under a tag that every change
// advances: without it a pop that slept through a pop and a push of the same
// slot would install a stale link.
//
// A listed slot need not be idle, since hints and maintenance take slots where
// they lie. Whoever pops one of those drops the entry.
type idleStack[T any] struct {
	head  atomic.Uint64
	slots []*slot[T] // each entry is written once, before that slot's first push
}

const linkMask = 2*MaxSize - 1

func retagged(head uint64, link uint32) uint64 { return (head | linkMask) + 1 + uint64(link) }

func (k *idleStack[T]) push(s *slot[T]) {
	for {
		head := k.head.Load()
		s.below.Store(uint32(head & linkMask))
		if k.head.CompareAndSwap(head, retagged(head, s.index+1)) {
			return
		}
	}
}

func (k *idleStack[T]) pop() *slot[T] {
	for {
		head := k.head.Load()
		if head&linkMask == 0 {
			return nil
		}
		s := k.slots[head&linkMask-1]
		if k.head.CompareAndSwap(head, retagged(head, s.below.Load())) {
			return s
		}
	}
}

func (k *idleStack[T]) empty() bool { return k.head.Load()&linkMask == 0 }

// depths gives each of the first n slots its distance from the top, counting
// from 1, or 0 if it is not listed. Under concurrent use it is a rough picture.
func (k *idleStack[T]) depths(n int) []int {
	depths := make([]int, n)
	link := uint32(k.head.Load() & linkMask)
	for depth := 1; link != 0 && depths[link-1] == 0; depth++ {
		depths[link-1] = depth
		link = k.slots[link-1].below.Load()
	}
	return depths
}
