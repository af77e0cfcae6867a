package prompool

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// A histogram is one series of durations. It is not client_golang's own, whose
// counters every core would write on each acquire and release.
type histogram struct {
	desc        *prometheus.Desc
	labelValues []string
	counts      *metrics.Histogram
}

// collect leaves out a histogram with no measurement yet, as OpenTelemetry does.
func (h histogram) collect(series chan<- prometheus.Metric) {
	counted := h.counts.Snapshot()
	if counted.Count == 0 {
		return
	}
	cumulative := make(map[float64]uint64, len(metrics.Bounds))
	var soFar uint64
	for i, bound := range metrics.Bounds {
		soFar += counted.Buckets[i]
		cumulative[bound.Seconds()] = soFar
	}
	series <- prometheus.MustNewConstHistogram(h.desc, counted.Count, counted.Seconds, cumulative, h.labelValues...)
}
