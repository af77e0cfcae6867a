package model_test

import (
	"slices"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A call is one Acquire, as the model sees it. Until it is served or has an error, it waits.
type call struct {
	served bool
	err    error
	doomed bool // its connection is not to be reused
	era    int  // of the breaker, when it was admitted
}

// A model is what a pool should be at rest.
type model struct {
	settings
	limit, idle           int
	holders, queue        []*call
	peakIdle, peakWaiting int
	peak, acquires        int
	circuit               wm.CircuitState
	era                   int // counts the breaker's moves
	down, shut            bool
	// Failed dials have opened the breaker, so a dial that works closes it. A refusal has the pool try one.
	openedByDials, refused bool
	// A waiter has given up, so the pool may serve the others out of order.
	lostCallers bool
}

func (m *model) room() int { return m.limit - len(m.holders) - m.idle }

func (m *model) acquire() *call {
	c := &call{era: m.era}
	switch full := m.idle == 0 && m.room() <= 0; {
	case m.shut:
		c.err = wm.ErrPoolClosed
	case m.circuit == wm.CircuitOpen:
		c.err, m.refused = pool.ErrCircuitOpen, true
	case full && m.maxWaiters != 0 && len(m.queue) >= m.maxWaiters:
		c.err = pool.ErrQueueFull
	default:
		m.queue = append(m.queue, c)
	}
	return c
}

func (m *model) cancel(c *call, err error) {
	m.queue = slices.DeleteFunc(m.queue, func(other *call) bool { return other == c })
	c.err, m.lostCallers = err, true
}

// end ends a loan. If the loan was a probe, it moves the breaker to verdict.
func (m *model) end(c *call, reusable bool, verdict wm.CircuitState) {
	m.holders = slices.DeleteFunc(m.holders, func(other *call) bool { return other == c })
	if reusable && !c.doomed {
		m.idle++
	}
	if m.circuit == wm.CircuitHalfOpen && c.era == m.era {
		m.setCircuit(verdict)
	}
}

func (m *model) resize(limit int) bool {
	if m.shut || limit < max(1, m.minIdle) || limit > m.maxCapacity {
		return false
	}
	m.limit = limit
	return true
}

func (m *model) drain(target int) (closed int) {
	closed = max(0, m.idle-target)
	m.idle -= closed
	return closed
}

func (m *model) reset() {
	m.idle = 0
	for _, c := range m.holders {
		c.doomed = true
	}
}

func (m *model) setCircuit(to wm.CircuitState) bool {
	if to == m.circuit {
		return true
	}
	if m.circuit == wm.CircuitClosed && to == wm.CircuitHalfOpen || m.circuit == wm.CircuitOpen && to == wm.CircuitClosed {
		return false
	}
	m.circuit, m.openedByDials = to, m.openedByDials && to != wm.CircuitClosed
	m.era++
	if to == wm.CircuitOpen {
		m.failQueue(pool.ErrCircuitOpen)
	}
	return true
}

// operate is setCircuit for an operator, whose open breaker stays open.
func (m *model) operate(to wm.CircuitState) bool {
	m.openedByDials = m.openedByDials && to != wm.CircuitOpen
	return m.setCircuit(to)
}

func (m *model) dial(n int) {
	if m.idle += n; n > 0 && m.openedByDials {
		m.setCircuit(wm.CircuitHalfOpen)
		m.setCircuit(wm.CircuitClosed)
	}
}

func (m *model) shutDown() {
	m.shut = true
	m.failQueue(wm.ErrPoolClosed)
	m.reset()
}

func (m *model) failQueue(err error) {
	for _, c := range m.queue {
		c.err = err
	}
	m.queue = nil
}

// rest does all that the pool does by itself between two operations.
//
// Failed dials count against the breaker once the connections that are out have been held for
// some seconds. The model has no clock, so in that case it asks isOpen what the pool has decided.
func (m *model) rest(isOpen func() bool) {
	m.idle = max(0, min(m.idle, m.limit-len(m.holders)))
	if m.refused && m.openedByDials && m.room() > 0 && !m.down {
		m.dial(1)
	}
	m.refused = false
	for len(m.queue) > 0 && (m.idle > 0 || m.room() > 0 && !m.down) {
		if m.idle == 0 {
			m.dial(1)
		}
		m.idle--
		m.queue[0].served = true
		m.holders, m.queue = append(m.holders, m.queue[0]), m.queue[1:]
		m.acquires++
	}
	m.peak = max(m.peak, len(m.holders))
	if len(m.queue) > 0 && m.room() > 0 {
		if len(m.holders) > 0 { // Some may fail before the breaker opens. Its error wraps the dial's.
			m.failQueue(fakeconn.ErrPassword)
		}
		if m.circuit == wm.CircuitHalfOpen && (len(m.holders) == 0 || isOpen()) {
			m.setCircuit(wm.CircuitOpen)
			m.openedByDials = true
		}
		m.failQueue(fakeconn.ErrPassword)
	}

	if m.shortLife {
		m.reset()
	}
	if m.shortIdle {
		m.idle = min(m.idle, m.minIdle)
	}
	if !m.down && !m.shut && m.circuit != wm.CircuitOpen {
		m.dial(max(0, min(m.minIdle-m.idle, m.room())))
	}
	m.peakIdle, m.peakWaiting = max(m.peakIdle, m.idle), max(m.peakWaiting, len(m.queue))
}
