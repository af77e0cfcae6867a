package wm

import (
	"log/slog"
	"time"

	"github.com/tidemark-pool/tidemark/internal/notify"
)

// Hooks say where a [Controller]'s events go. Any may be nil. They run in order
// on a goroutine of their own, so they may be slow, panic or call the pool.
type Hooks struct {
	// Logger gets every event. The default is slog's default logger.
	Logger *slog.Logger
	// OnEvent gets every event.
	OnEvent func(Event)
	// OnError gets the Err of every [EventError].
	OnError func(error)
}

// An eventSink is a pool that delivers its controller's events itself, in order
// with its own. Tidemark's pools implement it for their built-in controller.
type eventSink interface {
	// EmitEvent must not block.
	EmitEvent(Event)
}

// emitter returns the function through which a controller of pool reports.
func (h Hooks) emitter(pool PoolWatermarker) func(Event) {
	if sink, ok := pool.(eventSink); ok {
		return sink.EmitEvent
	}
	dropReport := func(count int, reason string) Event {
		return Event{Kind: EventDropped, Time: time.Now(), Reason: reason, Count: count}
	}
	return notify.New(h.Logger, dropReport, h.OnEvent, func(e Event) {
		if h.OnError != nil && e.Kind == EventError {
			h.OnError(e.Err)
		}
	}).Emit
}
