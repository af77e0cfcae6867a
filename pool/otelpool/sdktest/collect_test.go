package sdktest_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
)

type (
	config = pool.Config[*fakeconn.Conn]
	group  = pool.Group[string, *fakeconn.Conn]
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newPool(t *testing.T, server *fakeconn.Server, cfg config) *pool.Pool[*fakeconn.Conn] {
	t.Helper()
	p := must(pool.New(server.Wire(cfg)))(t)
	t.Cleanup(p.Close)
	return p
}

func healthy(t *testing.T) *fakeconn.Server { return fakeconn.NewServer(t, fakeconn.Behaviour{}) }

// newGroup returns a group that reports to provider.
func newGroup(t *testing.T, provider metric.MeterProvider, maxRoutes int) *group {
	t.Helper()
	g := unregisteredGroup(t)
	must(otelpool.RegisterGroup(provider, g, maxRoutes))(t)
	return g
}

// unregisteredGroup returns a group named "rpc" that drops routes after a minute.
func unregisteredGroup(t *testing.T) *group {
	t.Helper()
	server := healthy(t)
	g := must(pool.NewGroup(pool.GroupConfig[string, *fakeconn.Conn]{
		Dial:      func(ctx context.Context, _ string) (*fakeconn.Conn, error) { return server.Dial(ctx) },
		Route:     config{Name: "rpc", MaxConns: 2, Close: (*fakeconn.Conn).Close, Logger: slog.New(slog.DiscardHandler)},
		MaxConns:  200,
		DropAfter: time.Minute,
	}))(t)
	t.Cleanup(g.Close)
	return g
}

// A backend is the SDK with a reader that collects on demand.
type backend struct {
	*sdk.MeterProvider
	reader *sdk.ManualReader
}

func newBackend(options ...sdk.ManualReaderOption) backend {
	reader := sdk.NewManualReader(options...)
	return backend{sdk.NewMeterProvider(sdk.WithReader(reader)), reader}
}

func (b backend) metrics(tb testing.TB) (all []metricdata.Metrics) {
	tb.Helper()
	var collected metricdata.ResourceMetrics
	check(tb, b.reader.Collect(tb.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		all = append(all, scope.Metrics...)
	}
	return all
}

// points maps a metric's name and its attributes' values, in the order of their
// keys, to its value. A histogram has two: one ends in "count" and one in "sum".
type points map[string]float64

func (b backend) points(tb testing.TB) points {
	tb.Helper()
	all := points{}
	for _, m := range b.metrics(tb) {
		key := func(attrs attribute.Set) string {
			words := []string{m.Name}
			for _, attr := range attrs.ToSlice() {
				words = append(words, attr.Value.AsString())
			}
			return strings.Join(words, " ")
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			addPoints(all, key, data.DataPoints)
		case metricdata.Gauge[int64]:
			addPoints(all, key, data.DataPoints)
		case metricdata.Gauge[float64]:
			addPoints(all, key, data.DataPoints)
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				all[key(p.Attributes)+" count"], all[key(p.Attributes)+" sum"] = float64(p.Count), p.Sum
			}
		default:
			tb.Fatalf("%s is a %T", m.Name, data)
		}
	}
	return all
}

func addPoints[N int64 | float64](to points, key func(attribute.Set) string, from []metricdata.DataPoint[N]) {
	for _, p := range from {
		to[key(p.Attributes)] = float64(p.Value)
	}
}

func (p points) expect(t *testing.T, want points) {
	t.Helper()
	for key, value := range want {
		if got, ok := p[key]; !ok || got != value {
			t.Errorf("%s: got %v (reported: %v), want %v", key, got, ok, value)
		}
	}
}

func (p points) expectNo(t *testing.T, parts ...string) {
	t.Helper()
	for key := range p {
		for _, part := range parts {
			if strings.Contains(key, part) {
				t.Errorf("%s is reported", key)
			}
		}
	}
}
