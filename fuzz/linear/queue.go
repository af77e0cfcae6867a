package linear

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

// A Ring is either of package ring's queues.
type Ring interface {
	Push(uint32) bool
	Pop() (uint32, bool)
	Cap() int
}

// A Queue records the calls of a ring that starts empty.
type Queue struct {
	history[queueState]
	ring   Ring
	pushed atomic.Uint32
}

// NewQueue returns a recorder for r.
func NewQueue(r Ring) *Queue {
	q := &Queue{ring: r}
	q.start.room = r.Cap()
	return q
}

// Push offers an item that differs from all others.
func (q *Queue) Push() {
	item := q.pushed.Add(1)
	q.record(func() call[queueState] { return push{item, q.ring.Push(item)} })
}

// Pop takes an item.
func (q *Queue) Pop() {
	q.record(func() call[queueState] {
		item, ok := q.ring.Pop()
		return pop{item, ok}
	})
}

type queueState struct {
	items string // spelt out, oldest first, so that states are comparable
	room  int
}

func spell(item uint32) string { return string(binary.BigEndian.AppendUint32(nil, item)) }

type push struct {
	item uint32
	ok   bool
}

func (c push) String() string { return fmt.Sprintf("Push(%d) = %v", c.item, c.ok) }

func (c push) apply(s queueState) (queueState, bool) {
	if s.room == 0 {
		return s, !c.ok
	}
	return queueState{s.items + spell(c.item), s.room - 1}, c.ok
}

type pop struct {
	item uint32
	ok   bool
}

func (c pop) String() string { return fmt.Sprintf("Pop() = %d, %v", c.item, c.ok) }

func (c pop) apply(s queueState) (queueState, bool) {
	if s.items == "" {
		return s, c == pop{}
	}
	got := spell(c.item)
	return queueState{s.items[len(got):], s.room + 1}, c.ok && s.items[:len(got)] == got
}
