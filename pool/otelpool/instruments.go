package otelpool

import (
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// instruments holds the gauges and counters, which are read from a pool's statistics at each collection.
type instruments map[*metrics.Metric]metric.Observable

func newInstruments(meter metric.Meter) (instruments, error) {
	in := instruments{}
	for _, m := range metrics.Table {
		unit, description := metric.WithUnit(m.Unit), metric.WithDescription(histogram.Description(m))
		var err error
		switch m.Kind {
		case metrics.Counter:
			in[m], err = meter.Int64ObservableCounter(m.Name, unit, description)
		case metrics.Level:
			in[m], err = meter.Int64ObservableUpDownCounter(m.Name, unit, description)
		case metrics.Gauge:
			in[m], err = meter.Int64ObservableGauge(m.Name, unit, description)
		case metrics.FloatGauge:
			in[m], err = meter.Float64ObservableGauge(m.Name, unit, description)
		case metrics.Durations: // A histogram.Keeper makes these.
		}
		if err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in instruments) all() []metric.Observable { return slices.Collect(maps.Values(in)) }

// report returns the report that hands a pool's series to o.
func (in instruments) report(o metric.Observer, poolName string) metrics.Report {
	return func(m *metrics.Metric, value float64, labels ...metrics.Label) {
		attrs := metric.WithAttributeSet(attributes(poolName, labels))
		switch instrument := in[m].(type) {
		case metric.Int64Observable:
			o.ObserveInt64(instrument, int64(value), attrs)
		case metric.Float64Observable:
			o.ObserveFloat64(instrument, value, attrs)
		}
	}
}

func attributes(poolName string, labels []metrics.Label) attribute.Set {
	attrs := []attribute.KeyValue{attribute.String(string(metrics.PoolKey), poolName)}
	for _, label := range labels {
		attrs = append(attrs, attribute.String(string(label.Key), label.Value))
	}
	return attribute.NewSet(attrs...)
}
