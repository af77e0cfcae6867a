package otelpool

import (
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

const (
	markKey     attribute.Key = "tidemark.mark"
	modeKey     attribute.Key = "tidemark.mode"
	priorityKey attribute.Key = "tidemark.priority"
	reasonKey   attribute.Key = "tidemark.reason"
	routeKey    attribute.Key = "tidemark.route"
	stateKey    attribute.Key = "tidemark.state"
)

// A report is one collection of a pool's figures, or of a route's.
type report struct {
	*instruments
	observer metric.Observer
	subject  []attribute.KeyValue // names the pool, and any route
}

// breakerCount holds the number of breakers in each state.
type breakerCount map[wm.CircuitState]int

// activity reports the figures that still mean something once the pool is closed.
func (r report) activity(s pool.Stats) {
	r.level(r.connections, s.ActiveConnections, semconv.DBClientConnectionStateUsed)
	r.level(r.connections, s.IdleConnections, semconv.DBClientConnectionStateIdle)
	r.total(r.timeouts, s.Timeouts)
	r.total(r.shed, s.Shed, reasonKey.String("deadline"))
	r.total(r.shed, s.Rejected, reasonKey.String("queue_full"))
	r.total(r.shed, s.Refused, reasonKey.String("breaker_open"))
	r.total(r.closed, s.ClosedExpired, reasonKey.String("expired"))
	r.total(r.closed, s.ClosedUnused, reasonKey.String("unused"))
	r.total(r.closed, s.ClosedBroken, reasonKey.String("broken"))
	r.total(r.dialFailures, s.DialFailures)
	r.total(r.leaks, s.Leaks)
	if s.SharedStatements+s.LoneStatements > 0 { // Most pools never use Pipelined.
		r.total(r.pipelined, s.SharedStatements, modeKey.String("shared"))
		r.total(r.pipelined, s.LoneStatements, modeKey.String("alone"))
		r.total(r.overstayed, s.OverstayedStatements)
	}
	for priority, of := range s.ByPriority {
		r.total(r.priorityShed, of.Shed, priorityKey.String(pool.Priority(priority).String()))
	}
}

// levels reports the limits, the queue, the peaks and the marks. A closed pool
// leaves them out, or they would be added to those of its successor of the same name.
func (r report) levels(s pool.Stats) {
	r.level(r.limit, s.MaxConnections)
	r.level(r.capacity, s.MaxCapacity)
	r.level(r.idleMin, s.MinIdle)
	r.level(r.idleMax, s.MaxConnections) // nothing else bounds the idle ones
	r.level(r.pending, s.WaitingRequests)
	r.level(r.peakUsed, s.Peak.ActiveConnections)
	r.level(r.peakPending, s.Peak.WaitingRequests)
	for priority, of := range s.ByPriority {
		r.level(r.priorityPending, of.Waiting, priorityKey.String(pool.Priority(priority).String()))
	}
	if s.HighMark > 0 {
		r.observer.ObserveFloat64(r.marks, s.LowMark/100, r.with(markKey.String("low")))
		r.observer.ObserveFloat64(r.marks, s.HighMark/100, r.with(markKey.String("high")))
	}
}

// breakers reports the zeros too, so that a series does not come and go.
func (r report) breakers(count breakerCount) {
	for _, state := range [...]wm.CircuitState{wm.CircuitClosed, wm.CircuitOpen, wm.CircuitHalfOpen} {
		r.level(r.breaker, count[state], stateKey.String(state.String()))
	}
}

func (r report) routes(n int, byLabel map[string]*routeSum) {
	r.level(r.routeCount, n)
	for label, sum := range byLabel {
		route := r
		route.subject = append(slices.Clip(r.subject), routeKey.String(label))
		route.level(r.routeConnections, sum.used, semconv.DBClientConnectionStateUsed)
		route.level(r.routeConnections, sum.idle, semconv.DBClientConnectionStateIdle)
		route.level(r.routePending, sum.pending)
		route.breakers(sum.breakers)
	}
}

// level reports a figure that goes up and down.
func (r report) level(instrument metric.Int64Observable, n int, attrs ...attribute.KeyValue) {
	r.total(instrument, int64(n), attrs...)
}

// total reports a count since the pool began.
func (r report) total(instrument metric.Int64Observable, n int64, attrs ...attribute.KeyValue) {
	r.observer.ObserveInt64(instrument, n, r.with(attrs...))
}

func (r report) with(attrs ...attribute.KeyValue) metric.ObserveOption {
	return metric.WithAttributes(slices.Concat(r.subject, attrs)...)
}

// labelValue makes any text fit to export. A route may come from a request, and
// exporters refuse invalid UTF-8.
func labelValue(text string) string {
	return fmt.Sprintf("%.200s", strings.ToValidUTF8(text, "\uFFFD"))
}
