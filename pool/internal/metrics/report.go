package metrics

import (
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A Report is given each series of one collection, once. It adds the pool's name itself.
type Report func(m *Metric, value float64, labels ...Label)

// breakerCount holds the number of breakers in each state.
type breakerCount map[wm.CircuitState]int

// activity reports the figures that still mean something once the pool is closed.
func (r Report) activity(s pool.Stats) {
	r.level(connections, s.ActiveConnections, used)
	r.level(connections, s.IdleConnections, idle)
	r.total(timeouts, s.Timeouts)
	r.total(shed, s.Shed, Label{reasonKey, "deadline"})
	r.total(shed, s.Rejected, Label{reasonKey, "queue_full"})
	r.total(shed, s.Refused, Label{reasonKey, "breaker_open"})
	r.total(closed, s.ClosedExpired, Label{reasonKey, "expired"})
	r.total(closed, s.ClosedUnused, Label{reasonKey, "unused"})
	r.total(closed, s.ClosedBroken, Label{reasonKey, "broken"})
	r.total(dialFailures, s.DialFailures)
	r.total(leaks, s.Leaks)
	if s.SharedStatements+s.LoneStatements > 0 { // Most pools never use Pipelined.
		r.total(pipelined, s.SharedStatements, Label{modeKey, "shared"})
		r.total(pipelined, s.LoneStatements, Label{modeKey, "alone"})
		r.total(overstayed, s.OverstayedStatements)
	}
	for priority, of := range s.ByPriority {
		r.total(priorityShed, of.Shed, priorityLabel(pool.Priority(priority)))
	}
}

// levels reports the limits, the queue, the peaks and the marks. A closed pool
// leaves them out, or they would be added to those of its successor of the same name.
func (r Report) levels(s pool.Stats) {
	r.level(limit, s.MaxConnections)
	r.level(capacity, s.MaxCapacity)
	r.level(idleMin, s.MinIdle)
	r.level(idleMax, s.MaxConnections) // nothing else bounds the idle ones
	r.level(pending, s.WaitingRequests)
	r.level(peakUsed, s.Peak.ActiveConnections)
	r.level(peakPending, s.Peak.WaitingRequests)
	for priority, of := range s.ByPriority {
		r.level(priorityPending, of.Waiting, priorityLabel(pool.Priority(priority)))
	}
	if s.HighMark > 0 {
		r(marks, s.LowMark/100, Label{markKey, "low"})
		r(marks, s.HighMark/100, Label{markKey, "high"})
	}
}

// breakers reports the zeros too, so that a series does not come and go.
func (r Report) breakers(count breakerCount) {
	for _, state := range [...]wm.CircuitState{wm.CircuitClosed, wm.CircuitOpen, wm.CircuitHalfOpen} {
		r.level(breakerState, count[state], Label{breakerStateKey, state.String()})
	}
}

func (r Report) routes(n int, byLabel map[string]*routeSum) {
	r.level(routeCount, n)
	for label, sum := range byLabel {
		route := r.with(Label{routeKey, label})
		route.level(routeConnections, sum.used, used)
		route.level(routeConnections, sum.idle, idle)
		route.level(routePending, sum.pending)
		route.breakers(sum.breakers)
	}
}

// level reports a figure that goes up and down.
func (r Report) level(m *Metric, n int, labels ...Label) { r(m, float64(n), labels...) }

// total reports a count since the pool began.
func (r Report) total(m *Metric, n int64, labels ...Label) { r(m, float64(n), labels...) }

// with returns a report that adds label to each series.
func (r Report) with(label Label) Report {
	return func(m *Metric, value float64, labels ...Label) {
		r(m, value, append([]Label{label}, labels...)...)
	}
}

func priorityLabel(p pool.Priority) Label { return Label{priorityKey, p.String()} }
