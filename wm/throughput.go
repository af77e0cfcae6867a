package wm

// A measurement adds up a pool's use over some samples. It covers every loan, where [holds] are only some.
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

// hold returns the mean hold time in seconds, by Little's law.
func (m *measurement) hold() float64 { return m.busy / max(m.completed, 1) }

// rate returns the loans that ended in a second.
func (m *measurement) rate() float64 { return m.completed / m.seconds }

// inUse returns the mean number of connections in use.
func (m *measurement) inUse() float64 { return m.busy / m.seconds }
