package sdktest_test

import (
	"math"
	"math/rand/v2"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/otelpool/producer"
)

// newProducing returns a backend whose histograms a producer keeps, and the provider to register with.
func newProducing() (backend, metric.MeterProvider) {
	histograms := new(producer.Producer)
	b := newBackend(sdk.WithProducer(histograms))
	return b, histograms.Wrap(b)
}

// Each pool is registered twice, so that the SDK and the producer get the same measurements.
func TestAProducerExportsWhatTheSDKWould(t *testing.T) {
	holds := []time.Duration{0, 1, time.Hour}
	for _, bound := range metrics.Bounds {
		holds = append(holds, bound, bound+1)
	}
	synctest.Test(t, func(t *testing.T) {
		plain := newBackend()
		producing, provider := newProducing()
		random := rand.New(rand.NewPCG(1, 2))
		var callers sync.WaitGroup
		for _, name := range []string{"db", "db", "cache", "unused"} {
			p := newPool(t, fakeconn.NewServer(t, fakeconn.Behaviour{DialTime: 3 * time.Millisecond}), config{Name: name, MaxConns: 2})
			must(otelpool.Register(plain, p))(t)
			must(otelpool.Register(provider, p))(t)
			for _, hold := range holds {
				ctx := pool.WithPriority(t.Context(), pool.Priority(random.IntN(3)))
				if name != "unused" {
					callers.Go(func() {
						defer must(p.Acquire(ctx))(t).Release()
						time.Sleep(hold)
					})
				}
			}
		}
		callers.Wait()
		want, got := plain.histograms(t), producing.histograms(t)
		if len(want) != 4 || len(got) != len(want) {
			t.Fatalf("got %d histograms, and the SDK %d", len(got), len(want))
		}
		for i := range want {
			metricdatatest.AssertEqual(t, want[i], got[i], metricdatatest.IgnoreTimestamp())
		}
	})
}

// histograms returns them by name, with sums rounded to the microsecond, since the order of adding varies.
func (b backend) histograms(t *testing.T) (all []metricdata.Metrics) {
	t.Helper()
	for _, m := range b.metrics(t) {
		if data, ok := m.Data.(metricdata.Histogram[float64]); ok {
			for i := range data.DataPoints {
				data.DataPoints[i].Sum = math.Round(data.DataPoints[i].Sum * 1e6)
			}
			all = append(all, m)
		}
	}
	slices.SortFunc(all, func(a, b metricdata.Metrics) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func TestPrometheusScrapesAProducersHistogramsUnderTheSameScope(t *testing.T) {
	registry, histograms := prometheus.NewRegistry(), new(producer.Producer)
	reader := must(exporter.New(exporter.WithRegisterer(registry), exporter.WithProducer(histograms)))(t)
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer server.Close()
	use(t, newGroup(t, histograms.Wrap(sdk.NewMeterProvider(sdk.WithReader(reader))), 1), "visa", 1)

	all := scrape(t, server.URL)
	gauge := all.Named("db_client_connection_max")[0].Metric
	got := all.Named("db_client_connection_use_time_seconds_count")
	for label, value := range gauge {
		if label != "__name__" {
			got = got.Where(string(label), string(value))
		}
	}
	if got.Sum() != 1 {
		t.Errorf("got %v, want one use with the labels of %v", got, gauge)
	}
}
