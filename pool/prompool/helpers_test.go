package prompool_test

import (
	"context"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

type (
	conn  struct{}
	group = pool.Group[string, conn]
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(name string) pool.Config[conn] {
	return pool.Config[conn]{Name: name, MaxConns: 2, DisableController: true, Close: func(conn) error { return nil }}
}

func newPool(t *testing.T, name string) *pool.Pool[conn] {
	t.Helper()
	cfg := config(name)
	cfg.Dial = func(context.Context) (conn, error) { return conn{}, nil }
	p, err := pool.New(cfg)
	check(t, err)
	t.Cleanup(p.Close)
	return p
}

func newGroup(t *testing.T, name string) *group {
	t.Helper()
	g, err := pool.NewGroup(pool.GroupConfig[string, conn]{
		Dial:     func(context.Context, string) (conn, error) { return conn{}, nil },
		Route:    config(name),
		MaxConns: 50,
	})
	check(t, err)
	t.Cleanup(g.Close)
	return g
}

func use(t *testing.T, p *pool.Pool[conn]) {
	t.Helper()
	lease, err := p.Acquire(t.Context())
	if err != nil {
		t.Error(err)
		return
	}
	lease.Release()
}

func useRoute(t *testing.T, g *group, route string) {
	t.Helper()
	lease, err := g.Acquire(t.Context(), route)
	check(t, err)
	lease.Release()
}

// register uses a pedantic registry, which also checks each series against its description.
func register(sources ...prompool.Source) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	for _, source := range sources {
		registry.MustRegister(prompool.NewCollector(source))
	}
	return registry
}

// series maps a metric's name and its labels' values, in the order of their names and joined by "|",
// to its value. That of a histogram is its count.
type series map[string]float64

func gather(t *testing.T, registry *prometheus.Registry) series {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Error(err)
	}
	all := series{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range m.GetLabel() {
				words = append(words, label.GetValue())
			}
			// All but one of these are zero.
			all[strings.Join(words, "|")] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return all
}

func (s series) expect(t *testing.T, want series) {
	t.Helper()
	for key, value := range want {
		if got, ok := s[key]; !ok || got != value {
			t.Errorf("%q: got %v (reported: %v), want %v", key, got, ok, value)
		}
	}
}

// count returns the number of series with part in their name or labels.
func (s series) count(part string) (n int) {
	for key := range s {
		if strings.Contains(key, part) {
			n++
		}
	}
	return n
}
