package ring_test

import (
	"fmt"

	"github.com/tidemark-pool/tidemark/ring"
)

func ExampleRing() {
	r := ring.New[string](2)
	fmt.Println(r.Push("debit"), r.Push("credit"), r.Push("refund"))
	fmt.Println(r.Pop())
	// Output:
	// true true false
	// debit true
}

// Indices makes a free list of buffers that allocates nothing.
func ExampleIndices() {
	var buffers [4][512]byte
	free := ring.NewIndices(len(buffers))
	for i := range buffers {
		free.Push(uint32(i))
	}

	if i, ok := free.Pop(); ok {
		fmt.Println("wrote", copy(buffers[i][:], "hello"), "bytes to buffer", i)
		free.Push(i)
	}
	// Output: wrote 5 bytes to buffer 0
}

// Reusing the newest keeps a few connections busy, and leaves the oldest to be closed.
func ExampleDeque() {
	idle := ring.NewDeque(100)
	for connection := range uint32(3) {
		idle.Push(connection)
	}
	reused, _ := idle.PopNewest()
	closed, _ := idle.PopOldest()
	fmt.Println("reused", reused, "closed", closed, "left", idle.Len())
	// Output: reused 2 closed 0 left 1
}
