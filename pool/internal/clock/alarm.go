package clock

import "time"

// An Alarm calls Func, on a goroutine of its own, at the earliest instant that
// it was set for. Its owner's mutex must guard it.
//
// A timer that has fired cannot be taken back, so Func may be called when
// nothing is due, or twice. It must work out for itself what is due, and call
// Clear before the alarm can be set again.
type Alarm struct {
	Func func()

	timer *time.Timer
	at    Instant
}

// Set arranges a call at the given instant, unless an earlier one is arranged.
func (a *Alarm) Set(now, at Instant) {
	if at == Never || a.IsSet() && a.at <= at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-now, a.Func)
	} else {
		a.timer.Reset(at - now)
	}
}

// IsSet reports whether Set has arranged a call since the last Clear.
func (a *Alarm) IsSet() bool { return a.at != 0 }

// At returns the instant that the alarm is set for.
func (a *Alarm) At() Instant { return a.at }

// Clear stops the alarm.
func (a *Alarm) Clear() {
	a.at = 0
	if a.timer != nil {
		a.timer.Stop()
	}
}
