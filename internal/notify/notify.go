// Package notify delivers events to a log and to listeners in the background, so
// that a listener that is slow, panics or calls back into the pool harms nothing.
// Pools and the controller both use it.
package notify

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/tidemark-pool/tidemark/ring"
)

// maxBacklog bounds the events that wait for a slow listener.
const maxBacklog = 1024

// An Event can write itself to a log. It stands for wm.Event, whose package imports this one.
type Event interface{ Log(*slog.Logger) }

// A Notifier delivers events one at a time, in order. It has a goroutine only
// while events wait. When over a thousand do, it drops the oldest, and reports
// that with an event of its own.
type Notifier[E Event] struct {
	logger     *slog.Logger
	dropReport func(count int, reason string) E
	listeners  []func(E)

	backlog atomic.Pointer[ring.Ring[*E]] // made by the first Emit, since many pools never have an event
	dropped atomic.Int64
	// emits counts the calls of Emit since delivery last stopped. The call that
	// raises it from zero starts delivery.
	emits atomic.Int64

	// reportedDrop says that the last event delivered was a report of dropped
	// ones. Only the delivering goroutine uses it.
	reportedDrop bool
}

// New returns a Notifier. A nil logger means slog's default, and nil listeners are
// left out. dropReport makes the event which says that count others were dropped.
func New[E Event](logger *slog.Logger, dropReport func(count int, reason string) E, listeners ...func(E)) *Notifier[E] {
	listeners = slices.DeleteFunc(listeners, func(l func(E)) bool { return l == nil })
	return &Notifier[E]{logger: logger, dropReport: dropReport, listeners: listeners}
}

// Emit queues e and returns at once. It takes no lock, and may be called under one.
func (n *Notifier[E]) Emit(e E) {
	backlog := n.backlog.Load()
	if backlog == nil {
		n.backlog.CompareAndSwap(nil, ring.New[*E](maxBacklog))
		backlog = n.backlog.Load()
	}
	for !backlog.Push(&e) {
		if _, ok := backlog.Pop(); ok {
			n.dropped.Add(1)
		}
	}
	if n.emits.Add(1) == 1 {
		go n.deliverNext()
	}
}

// deliverNext gives each event a goroutine, so that delivery also outlives a
// listener that ends its own, as testing.T's Fatal does.
func (n *Notifier[E]) deliverNext() {
	e, ok := n.next()
	if !ok {
		return
	}
	defer func() { go n.deliverNext() }()
	_ = Try(func() { e.Log(n.logger) }) // a logger's own panic has nowhere to go
	for _, listener := range n.listeners {
		if err := Try(func() { listener(e) }); err != nil {
			n.logPanic(err)
		}
	}
}

// next returns the event to deliver, or stops delivery if there is none.
func (n *Notifier[E]) next() (e E, ok bool) {
	for {
		// Read the count before the backlog. An event that arrives in between
		// then fails the swap below, where it would otherwise be left waiting.
		emits := n.emits.Load()
		// Two reports in a row could crowd out the events that are left.
		if !n.reportedDrop && n.dropped.Load() > 0 {
			n.reportedDrop = true
			return n.dropReport(int(n.dropped.Swap(0)), "the listener fell behind"), true
		}
		n.reportedDrop = false
		if oldest, ok := n.backlog.Load().Pop(); ok {
			return *oldest, true
		}
		if n.dropped.Load() == 0 && n.emits.CompareAndSwap(emits, 0) {
			return e, false
		}
	}
}

// logPanic only logs a listener's panic: as an event, it would meet the same listener.
func (n *Notifier[E]) logPanic(err error) {
	_ = Try(func() {
		cmp.Or(n.logger, slog.Default()).Error("tidemark: panic", "reason", "a listener panicked", "error", err.Error())
	})
}

// Try calls f, and returns its panic as an error.
func Try(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	f()
	return nil
}
