package wm

import "time"

const (
	// A mean hold time over fewer than minLoans is too noisy to use.
	minLoans = 16
	// Hold times count as longer than usual once they have grown by this factor.
	longerHolds = 1.25
	// The usual hold time is a mean over about this much time without a queue.
	usualOver = 20 * time.Second
)

// A measurement adds up a pool's use over some samples. By Little's law the time for which
// connections were in use, divided by the loans that ended, is the mean hold time. So the hot path
// needs no clock.
type measurement struct {
	seconds   float64
	busy      float64 // in connection-seconds
	completed float64
}

func (m *measurement) add(more measurement) {
	*m = measurement{m.seconds + more.seconds, m.busy + more.busy, m.completed + more.completed}
}

// keep scales m down to share, so that older samples weigh less. A share of 1 or more changes nothing.
func (m *measurement) keep(share float64) {
	if share < 1 {
		*m = measurement{m.seconds * share, m.busy * share, m.completed * share}
	}
}

// hold returns the mean hold time, in seconds.
func (m *measurement) hold() float64 { return m.busy / max(m.completed, 1) }

// rate returns the loans that ended in a second.
func (m *measurement) rate() float64 {
	if m.seconds <= 0 {
		return 0
	}
	return m.completed / m.seconds
}

// inUse returns the mean number of connections in use.
func (m *measurement) inUse() float64 { return m.busy / m.seconds }

// holdTracker knows how long connections are held when the server is not the bottleneck.
type holdTracker struct {
	calm     measurement // of the recent samples without a queue
	lastLoan time.Time   // when a loan last ended, or no connection was in use
}

func (h *holdTracker) observe(o *observation, searching bool) {
	if o.completed > 0 || o.Current.ActiveConnections == 0 || h.lastLoan.IsZero() {
		h.lastLoan = o.now
	}
	if o.excess() == 0 && !searching && o.peakActive > 0 {
		h.calm.add(o.use)
		h.calm.keep(max(usualOver.Seconds()/h.calm.seconds, 4*minLoans/h.calm.completed))
	}
}

// usual returns the mean hold time in seconds, or zero if too little has been seen.
func (h *holdTracker) usual() float64 {
	if h.calm.completed < minLoans {
		return 0
	}
	return h.calm.hold()
}
