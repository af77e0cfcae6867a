package linear

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/ring"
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
func (q *Queue) Push() { q.PushItem(q.pushed.Add(1)) }

// PushItem offers item, which may be one that was offered before.
func (q *Queue) PushItem(item uint32) {
	q.record(func() call[queueState] { return push{item, q.ring.Push(item)} })
}

// Pop takes the oldest item.
func (q *Queue) Pop() {
	q.record(func() call[queueState] {
		item, ok := q.ring.Pop()
		return pop{item, ok}
	})
}

// A Deque records the calls of a ring.Deque that starts empty. Its Pop takes the oldest item.
type Deque struct {
	*Queue
	deque *ring.Deque
}

// oldestFirst makes a queue of a deque.
type oldestFirst struct{ *ring.Deque }

func (d oldestFirst) Pop() (uint32, bool) { return d.PopOldest() }

// NewDeque returns a recorder for d.
func NewDeque(d *ring.Deque) Deque { return Deque{NewQueue(oldestFirst{d}), d} }

// PopNewest takes the newest item.
func (d Deque) PopNewest() {
	d.record(func() call[queueState] {
		item, ok := d.deque.PopNewest()
		return popNewest{item, ok}
	})
}

// Len counts the items.
func (d Deque) Len() { d.record(func() call[queueState] { return length(d.deque.Len()) }) }

type queueState struct {
	items string // encoded, oldest first, so that states are comparable
	room  int
}

func encode(item uint32) string { return string(binary.BigEndian.AppendUint32(nil, item)) }

type push struct {
	item uint32
	ok   bool
}

func (c push) String() string { return fmt.Sprintf("Push(%d) = %v", c.item, c.ok) }

func (c push) apply(s queueState) (queueState, bool) {
	if s.room == 0 {
		return s, !c.ok
	}
	return queueState{s.items + encode(c.item), s.room - 1}, c.ok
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
	got := encode(c.item)
	return queueState{s.items[len(got):], s.room + 1}, c.ok && s.items[:len(got)] == got
}

type popNewest pop

func (c popNewest) String() string { return fmt.Sprintf("PopNewest() = %d, %v", c.item, c.ok) }

func (c popNewest) apply(s queueState) (queueState, bool) {
	if s.items == "" {
		return s, c == popNewest{}
	}
	rest, found := strings.CutSuffix(s.items, encode(c.item))
	return queueState{rest, s.room + 1}, c.ok && found
}

type length int

func (c length) String() string { return fmt.Sprintf("Len() = %d", int(c)) }

func (c length) apply(s queueState) (queueState, bool) {
	return s, len(s.items) == int(c)*len(encode(0))
}
