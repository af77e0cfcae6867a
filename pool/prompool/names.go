package prompool

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// describe puts the table of metrics in Prometheus's terms. The pool's name is a
// constant label, which is how a registry tells the collectors of two pools apart.
func describe(poolName string) map[*metrics.Metric]*prometheus.Desc {
	constant := prometheus.Labels{labelName(metrics.PoolKey): poolName}
	descs := make(map[*metrics.Metric]*prometheus.Desc, len(metrics.Table))
	for _, m := range metrics.Table {
		var variable []string
		for _, key := range m.Keys {
			variable = append(variable, labelName(key))
		}
		descs[m] = prometheus.NewDesc(metricName(m), m.Description, variable, constant)
	}
	return descs
}

// metricName follows OpenTelemetry's exporter, for the units that the table has.
func metricName(m *metrics.Metric) string {
	name := strings.ReplaceAll(m.Name, ".", "_")
	switch m.Unit {
	case "s":
		name += "_seconds"
	case "1":
		name += "_ratio"
	}
	if m.Kind == metrics.Counter {
		name += "_total"
	}
	return name
}

func labelName(key metrics.Key) string { return strings.ReplaceAll(string(key), ".", "_") }

// labelValues returns a value for each of m's keys. A registry wants the same keys on all series
// of a metric, so a pool's breaker gets an empty route, which Prometheus reads as no label.
func labelValues(m *metrics.Metric, labels []metrics.Label) []string {
	values := make([]string, len(m.Keys))
	for _, label := range labels {
		values[slices.Index(m.Keys, label.Key)] = label.Value
	}
	return values
}

func valueType(m *metrics.Metric) prometheus.ValueType {
	if m.Kind == metrics.Counter {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}
