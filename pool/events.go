package pool

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/internal/notify"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/hangup"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// An environment is what the pools of a Group have in common. A pool that stands alone has its own.
type environment struct {
	clock        clock.Clock
	requests     waitq.Requests
	events       eventBus
	dialWarnings warningBudget
	hangups      hangup.Watcher
	waiters      sync.Pool // of *waitq.Waiter, so that a wait allocates nothing
}

func newEnvironment[T any](cfg Config[T]) *environment {
	return &environment{clock: clock.New(), events: eventBus{
		configured: notify.New(cfg.Logger, dropReport, cfg.OnEvent), logger: cfg.Logger, hasOnEvent: cfg.OnEvent != nil,
	}}
}

func dropReport(count int, reason string) wm.Event {
	return wm.Event{Kind: wm.EventDropped, Time: time.Now(), Reason: reason, Count: count}
}

// Listen is [Inspector.Listen] for all routes, present and future.
func (g *Group[K, T]) Listen(listener func(wm.Event)) (stop func()) {
	return g.env.events.listen(listener)
}

// An eventBus delivers an environment's events. Each caller of Listen has a backlog of its own,
// so that it cannot make the log lose an event.
type eventBus struct {
	configured *notify.Notifier[wm.Event] // for Config.Logger and Config.OnEvent
	logger     *slog.Logger
	hasOnEvent bool

	mu        sync.Mutex // orders the changes of listeners, each of which replaces the whole list
	listeners atomic.Pointer[[]*notify.Notifier[unlogged]]
}

// An unlogged event is a listener's copy of one that is logged elsewhere.
type unlogged wm.Event

func (unlogged) Log(*slog.Logger) {}

// emit waits for nobody, and may be called under a lock.
func (b *eventBus) emit(e wm.Event) {
	b.configured.Emit(e)
	b.tellListeners(e)
}

// emitIfRead is emit, but queues no event that nobody would read, or thousands of routes
// would fill the backlog. It asks the user's logger, and so must not be called under a lock.
func (b *eventBus) emitIfRead(e wm.Event) {
	read := true
	if !b.hasOnEvent {
		_ = notify.Try(func() { read = e.Logged(b.logger) }) // a logger's own panic has nowhere to go
	}
	if read {
		b.configured.Emit(e)
	}
	b.tellListeners(e)
}

func (b *eventBus) tellListeners(e wm.Event) {
	for _, listener := range b.present() {
		listener.Emit(unlogged(e))
	}
}

func (b *eventBus) present() []*notify.Notifier[unlogged] {
	if list := b.listeners.Load(); list != nil {
		return *list
	}
	return nil
}

func (b *eventBus) listen(listener func(wm.Event)) (stop func()) {
	n := notify.New(b.logger,
		func(count int, reason string) unlogged { return unlogged(dropReport(count, reason)) },
		func(e unlogged) { listener(wm.Event(e)) })
	b.mu.Lock()
	defer b.mu.Unlock()
	with := append(slices.Clone(b.present()), n)
	b.listeners.Store(&with)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		rest := without(b.present(), n)
		b.listeners.Store(&rest)
	}
}

// A reporter sends one pool's events to its environment. It can be used with or without the pool's lock.
type reporter struct {
	name      string
	env       *environment
	watermark func() wm.Watermark
}

// emit fills in what all events have. It does not wait for the listener.
func (r *reporter) emit(e wm.Event) {
	e.Time, e.Pool, e.Watermark = time.Now(), r.name, r.watermark()
	r.env.events.emit(e)
}

// guard runs a user's hook on one of the pool's goroutines, and then calls finish however the
// hook ended. A panic there would end the process with no caller to recover it, so it becomes
// an event, and the argument of finish.
func (r *reporter) guard(name string, hook func(), finish func(panicked error)) {
	returned := false
	defer func() {
		var err error
		if !returned {
			err = fmt.Errorf("pool: panic in %s: %v\n%s", name, recover(), debug.Stack())
			r.emit(wm.Event{Kind: wm.EventPanic, Reason: name + " panicked", Err: err})
		}
		finish(err)
	}()
	hook()
	returned = true
}
