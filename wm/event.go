package wm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"
)

// An EventKind says what an [Event] is about.
type EventKind int

// The kinds of event.
const (
	EventHighMark       EventKind = iota + 1 // utilisation rose to the high mark
	EventLowMark                             // utilisation fell to the low mark
	EventWarm                                // Count dials began ahead of demand
	EventResize                              // the limit moved to Count
	EventDrain                               // Count idle connections were closed
	EventBreaker                             // the breaker moved to State
	EventDialFailed                          // a dial failed with Err
	EventLeak                                // a connection has been held for too long
	EventPanic                               // a hook or a listener panicked
	EventError                               // the pool gave the controller Err
	EventDropped                             // Count events were lost to a slow listener
	EventReset                               // every connection is being replaced, of which Count are open
	EventResume                              // the limit went back to the controller
	EventDialsFailing                        // Count dials in a row have failed, the last with Err
	EventDialsRecovered                      // a dial worked after those of an EventDialsFailing
)

var kindNames = [...]string{
	EventHighMark: "high_mark", EventLowMark: "low_mark", EventWarm: "warm", EventResize: "resize",
	EventDrain: "drain", EventBreaker: "breaker", EventDialFailed: "dial_failed", EventLeak: "leak",
	EventPanic: "panic", EventError: "error", EventDropped: "dropped", EventReset: "reset", EventResume: "resume",
	EventDialsFailing: "dials_failing", EventDialsRecovered: "dials_recovered",
}

// String returns a name that is fit for a metric's label, such as "high_mark".
func (k EventKind) String() string {
	if k < EventHighMark || int(k) >= len(kindNames) {
		return fmt.Sprintf("EventKind(%d)", int(k))
	}
	return kindNames[k]
}

// An Event is something that happened to a pool, and why.
type Event struct {
	Kind      EventKind
	Time      time.Time
	Pool      string // the pool's name, if it has one
	Reason    string
	Watermark Watermark    // the figures at the time
	Count     int          // connections dialled or closed, or the new limit
	State     CircuitState // for EventBreaker
	From      CircuitState // for EventBreaker: the state before, if the pool says
	Err       error
	// ByOperator says that a call of ResizePool, Reset or the like did it, not a rule of the pool's.
	ByOperator bool
}

// Log writes the event to logger, or to slog's default logger if that is nil.
// Routine events go at Debug, so a healthy pool prints nothing by default.
func (e Event) Log(logger *slog.Logger) {
	if e.Logged(logger) {
		cmp.Or(logger, slog.Default()).LogAttrs(context.Background(), e.level(), "tidemark: "+e.Kind.String(), e.attrs()...)
	}
}

// Logged says whether Log would write anything.
func (e Event) Logged(logger *slog.Logger) bool {
	return cmp.Or(logger, slog.Default()).Enabled(context.Background(), e.level())
}

func (e Event) level() slog.Level {
	if e.ByOperator {
		return slog.LevelInfo
	}
	switch e.Kind {
	case EventPanic, EventError:
		return slog.LevelError
	case EventLeak, EventDropped, EventDialsFailing, EventDialsRecovered: // whoever sees the warning must see its end
		return slog.LevelWarn
	case EventBreaker:
		if e.From != CircuitClosed && e.State != CircuitClosed {
			return slog.LevelDebug // an outage causes these every second, and they would hide its cause in the log
		}
		if e.State == CircuitOpen {
			return slog.LevelWarn
		}
		return slog.LevelInfo
	default: // a failed dial too: callers get its error, and an outage has ten a second
		return slog.LevelDebug
	}
}

func (e Event) attrs() []slog.Attr {
	var attrs []slog.Attr
	if e.Pool != "" {
		attrs = append(attrs, slog.String("pool", e.Pool))
	}
	attrs = append(attrs, slog.String("reason", e.Reason))
	if e.Count != 0 {
		attrs = append(attrs, slog.Int("count", e.Count))
	}
	if e.ByOperator {
		attrs = append(attrs, slog.Bool("operator", true))
	}
	if e.Kind == EventBreaker {
		attrs = append(attrs, slog.String("state", e.State.String()))
	}
	if e.Err != nil {
		// As text: a handler that marshals the value could print a dial's settings.
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	if w := e.Watermark; w != (Watermark{}) {
		attrs = append(attrs, slog.Int("active", w.ActiveConnections), slog.Int("idle", w.IdleConnections),
			slog.Int("waiting", w.WaitingRequests), slog.Int("limit", w.MaxConnections))
	}
	return attrs
}
