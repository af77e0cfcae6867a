package producer

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool/internal/histogram"
)

// A Producer keeps the histograms of any number of pools and groups. Give it to each of
// the provider's readers with their WithProducer option, and register the pools with the
// provider that [Producer.Wrap] returns. Its zero value is ready, and must not be copied.
type Producer struct {
	mu         sync.Mutex
	histograms []*seriesOf
}

// seriesOf holds the series of one histogram.
type seriesOf struct {
	*metrics.Metric
	byAttributes map[attribute.Distinct]*series
}

// Wrap returns the provider to pass to otelpool.Register and otelpool.RegisterGroup. Their
// histograms then go to p, and all else to provider. They must get the result itself: after
// otel.SetMeterProvider, a provider that was fetched before it hides p from them.
func (p *Producer) Wrap(provider metric.MeterProvider) metric.MeterProvider {
	return keeper{provider, p}
}

type keeper struct {
	metric.MeterProvider
	producer *Producer
}

var _ histogram.Keeper = keeper{}

// Series gives pools of the same name the same series, as the SDK does.
func (k keeper) Series(m *metrics.Metric, attrs attribute.Set) func(time.Duration) {
	p := k.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.histograms, func(h *seriesOf) bool { return h.Metric == m })
	if i < 0 {
		i, p.histograms = len(p.histograms), append(p.histograms, &seriesOf{m, map[attribute.Distinct]*series{}})
	}
	all := p.histograms[i].byAttributes
	if all[attrs.Equivalent()] == nil {
		all[attrs.Equivalent()] = newSeries(attrs)
	}
	return all[attrs.Equivalent()].Add
}

// Produce is called by the SDK's readers. It leaves out the series that have no measurement yet.
func (p *Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var produced []metricdata.Metrics
	for _, h := range p.histograms {
		data := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for _, s := range h.byAttributes {
			if point := s.point(); point.Count > 0 {
				data.DataPoints = append(data.DataPoints, point)
			}
		}
		if len(data.DataPoints) > 0 {
			produced = append(produced, metricdata.Metrics{Name: h.Name, Description: histogram.Description(h.Metric), Unit: h.Unit, Data: data})
		}
	}
	if len(produced) == 0 {
		return nil, nil
	}
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: histogram.Scope, SchemaURL: histogram.SchemaURL}, Metrics: produced}}, nil
}
