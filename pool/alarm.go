package pool

import "time"

// after returns t+d, or never if that overflows.
func after(t instant, d time.Duration) instant {
	if d >= never-t {
		return never
	}
	return t + d
}

// An alarm calls ring at the earliest instant it was set for. It may ring
// early or twice, so ring must work out for itself what is due. The owner's
// mutex guards it.
type alarm struct {
	ring  func()
	timer timer
	at    instant // zero when not set
}

func (a *alarm) set(now, at instant) {
	if at == never || a.at != 0 && a.at <= at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = afterFunc(at-now, a.ring)
	} else {
		a.timer.Reset(at - now)
	}
}

// clear must be ring's first act, or the alarm cannot be set again.
func (a *alarm) clear() {
	a.at = 0
	if a.timer != nil {
		a.timer.Stop()
	}
}
