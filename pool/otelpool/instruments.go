package otelpool

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"
)

// instruments holds the gauges and counters, which are read from a pool's statistics at each collection.
type instruments struct {
	connections, limit, idleMin, idleMax, pending, timeouts metric.Int64Observable

	capacity, peakUsed, peakPending, breaker, shed metric.Int64Observable
	leaks, closed, dialFailures                    metric.Int64Observable
	routeCount, routeConnections, routePending     metric.Int64Observable
	priorityPending, priorityShed                  metric.Int64Observable
	pipelined, overstayed                          metric.Int64Observable
	marks                                          metric.Float64Observable

	all []metric.Observable // every one of the above, for the callback that reports them
	err error               // from making them
}

func newInstruments(m metric.Meter) (*instruments, error) {
	in := &instruments{}
	level := func(name, unit, description string) metric.Int64Observable {
		return in.add(m.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	counter := func(name, unit, description string) metric.Int64Observable {
		return in.add(m.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	peak := func(name, unit, description string) metric.Int64Observable {
		return in.add(m.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}

	in.connections = level(describe[dbconv.ClientConnectionCountObservable]())
	in.limit = level(describe[dbconv.ClientConnectionMaxObservable]())
	in.idleMin = level(describe[dbconv.ClientConnectionIdleMinObservable]())
	in.idleMax = level(describe[dbconv.ClientConnectionIdleMaxObservable]())
	in.pending = level(describe[dbconv.ClientConnectionPendingRequestsObservable]())
	in.timeouts = counter(describe[dbconv.ClientConnectionTimeoutsObservable]())

	in.capacity = level("tidemark.connection.capacity", "{connection}", "How far the limit can be raised.")
	in.peakUsed = peak("tidemark.connection.peak", "{connection}", "The most connections in use at once since the peak was reset.")
	in.peakPending = peak("tidemark.request.peak", "{request}", "The most callers waiting at once since the peak was reset.")
	in.breaker = level("tidemark.breaker.state", "{breaker}", "The number of circuit breakers in each state.")
	in.shed = counter("tidemark.request.shed", "{request}", "Callers that the pool turned away or passed over to protect the rest.")
	in.leaks = counter("tidemark.connection.leaks", "{connection}", "Connections held for longer than the leak threshold.")
	in.closed = counter("tidemark.connection.closed", "{connection}", "Connections closed because they expired, were unused or broke.")
	in.dialFailures = counter("tidemark.dial.failures", "{dial}", "Attempts to open a connection that failed.")
	in.priorityPending = level("tidemark.priority.pending_requests", "{request}", "Callers waiting, of each priority.")
	in.priorityShed = counter("tidemark.priority.shed", "{request}", "Callers of each priority that gave up after being passed over.")
	in.pipelined = counter("tidemark.pipelined.statements", "{statement}", "Statements of Pipelined that shared a connection, or ran alone.")
	in.overstayed = counter("tidemark.pipelined.overstays", "{statement}", "Statements that the server stopped for holding up a shared connection.")
	in.routeCount = level("tidemark.route.count", "{route}", "The number of routes in a group.")
	in.routeConnections = level("tidemark.route.connections", "{connection}", "A route's connections in each state.")
	in.routePending = level("tidemark.route.pending_requests", "{request}", "Callers waiting for a route's connections.")

	marks, err := m.Float64ObservableGauge("tidemark.watermark", metric.WithUnit("1"),
		metric.WithDescription("The utilisation at which the controller grows or shrinks the pool."))
	in.marks, in.all = marks, append(in.all, marks)
	return in, errors.Join(in.err, err)
}

func (in *instruments) add(instrument metric.Int64Observable, err error) metric.Int64Observable {
	in.all, in.err = append(in.all, instrument), errors.Join(in.err, err)
	return instrument
}

// A convention is a metric that the semantic conventions define.
type convention interface {
	Name() string
	Unit() string
	Description() string
}

func describe[C convention]() (name, unit, description string) {
	var c C
	return c.Name(), c.Unit(), c.Description()
}
