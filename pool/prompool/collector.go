package prompool

import (
	"context"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
)

// maxRoutes bounds the routes that have a label of their own. Each has six series.
const maxRoutes = 100

// A Source is a [pool.Managed], a [pool.ManagedGroup] or a [pool.ManagedCluster]. These are the methods that they share.
type Source interface {
	Stats() pool.Stats
	Observe(o pool.Observer) (stop func())
}

// NewCollector returns a collector of p's metrics. Its histograms count from this call.
//
// Every series has p's name as a label, and a registry refuses a second collector for the same name.
// To replace a pool, unregister its collector first. Until then a closed pool reports only its
// counters, its histograms and its count of connections.
//
// Of a group's routes, at most 100 have a label of their own at a time, and the rest share "_OTHER".
func NewCollector(p Source) prometheus.Collector {
	c := &collector{descs: describe(metrics.LabelValue(p.Stats().Name))}
	if g, ok := p.(pool.ManagedGroup); ok {
		c.read = metrics.GroupReader(g, maxRoutes)
	} else {
		c.read = metrics.PoolReader(p)
	}
	stop := p.Observe(metrics.NewObserver(c.addHistogram))
	// A registry does not tell a collector that it was refused or unregistered. Without
	// this, the pool's callers would go on paying for histograms that nobody can read.
	runtime.AddCleanup(c, func(stop func()) { stop() }, stop)
	return c
}

// A collector does not change once it is made, so scrapes may overlap.
type collector struct {
	descs      map[*metrics.Metric]*prometheus.Desc
	read       metrics.Reader
	histograms []histogram
}

// addHistogram returns a function that must not refer to c, or the pool would keep c from being cleaned up.
func (c *collector) addHistogram(m *metrics.Metric, labels ...metrics.Label) func(time.Duration) {
	counts := metrics.NewHistogram()
	c.histograms = append(c.histograms, histogram{c.descs[m], labelValues(m, labels), counts})
	return counts.Add
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

func (c *collector) Collect(series chan<- prometheus.Metric) {
	c.read(context.Background(), func(m *metrics.Metric, value float64, labels ...metrics.Label) {
		series <- prometheus.MustNewConstMetric(c.descs[m], valueType(m), value, labelValues(m, labels)...)
	})
	for _, h := range c.histograms {
		h.collect(series)
	}
}
