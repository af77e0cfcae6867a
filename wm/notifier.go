package wm

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
)

// maxBacklog bounds the events that wait for a slow listener.
const maxBacklog = 1024

// Hooks say where events go. Any may be nil.
type Hooks struct {
	// Logger gets every event. The default is slog's default logger.
	Logger *slog.Logger
	// OnEvent gets every event, in order, off the goroutine that caused it.
	OnEvent func(Event)
	// OnError gets the Err of every [EventError], likewise.
	OnError func(error)
	// Forward replaces the three above, for a pool that has a [Notifier] of its
	// own. It runs on the goroutine that caused the event, and must not block.
	Forward func(Event)
}

// A Notifier delivers events to [Hooks], so that a listener that is slow,
// panics or calls back into the pool harms nothing. It has a goroutine only
// while events wait. When over a thousand do, it drops the oldest, and reports
// that with an [EventDropped].
type Notifier struct {
	hooks Hooks

	mu      sync.Mutex
	backlog []Event
	dropped int
	running bool // a goroutine is delivering
	// justReported keeps reports of loss from crowding out the events that are left.
	justReported bool
}

// NewNotifier returns a Notifier for hooks.
func NewNotifier(hooks Hooks) *Notifier { return &Notifier{hooks: hooks} }

// Emit queues e and returns at once. It may be called under a lock.
func (n *Notifier) Emit(e Event) {
	if n.hooks.Forward != nil {
		n.hooks.Forward(e)
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.backlog) == maxBacklog {
		n.backlog = n.backlog[1:]
		n.dropped++
	}
	n.backlog = append(n.backlog, e)
	if !n.running {
		n.running = true
		go n.deliverNext()
	}
}

// deliverNext gives each event a goroutine, so that delivery also outlives a
// listener that ends its own, as testing.T's Fatal does.
func (n *Notifier) deliverNext() {
	e, ok := n.take()
	if !ok {
		return
	}
	defer func() { go n.deliverNext() }()
	_ = try(func() { e.Log(n.hooks.Logger) }) // a logger's own panic has nowhere to go
	if n.hooks.OnEvent != nil {
		n.call("OnEvent", func() { n.hooks.OnEvent(e) })
	}
	if n.hooks.OnError != nil && e.Kind == EventError {
		n.call("OnError", func() { n.hooks.OnError(e.Err) })
	}
}

func (n *Notifier) take() (e Event, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.dropped > 0 && !n.justReported:
		e = Event{Kind: EventDropped, Time: time.Now(), Reason: "the listener fell behind", Count: n.dropped}
		n.dropped = 0
	case len(n.backlog) > 0:
		e, n.backlog = n.backlog[0], n.backlog[1:]
	default:
		n.running, n.backlog = false, nil
		return e, false
	}
	n.justReported = e.Kind == EventDropped
	return e, true
}

// call only logs a listener's panic: as an event, it would meet the same listener.
func (n *Notifier) call(name string, listener func()) {
	if err := try(listener); err != nil {
		e := Event{Kind: EventPanic, Time: time.Now(), Reason: name + " panicked", Err: err}
		_ = try(func() { e.Log(n.hooks.Logger) })
	}
}

func try(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	f()
	return nil
}
