package prompool_test

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestAnyNameIsSafeForAPoolOrARoute(t *testing.T) {
	for name, label := range map[string]string{
		"":                       "",
		"/path":                  "/path",
		"_OTHER":                 "_OTHER",
		"bad\xff":                "bad\uFFFD",
		"a\"} 1\nup{x=\"\\\x00":  "a\"} 1\nup{x=\"\\\x00",
		strings.Repeat("é", 999): strings.Repeat("é", 200),
	} {
		gather(t, register(newPool(t, name))).expect(t, series{"db_client_connection_max|" + label: 2})

		g := newGroup(t, name)
		useRoute(t, g, name)
		gather(t, register(g)).expect(t, series{"tidemark_route_connections|" + label + "|idle|" + label: 1})
	}
}

// Prometheus would refuse the whole scrape if each had a series.
func TestRoutesWithOneLabelAreAddedUp(t *testing.T) {
	g := newGroup(t, "rpc")
	for _, route := range []string{"bad\xff", "bad\xfe", "redis://app:hunter2@cache", "redis://app:hunter3@cache"} {
		useRoute(t, g, route)
	}
	gather(t, register(g)).expect(t, series{
		"tidemark_route_connections|rpc|idle|bad\uFFFD":               2,
		"tidemark_route_connections|rpc|idle|redis://app:xxxxx@cache": 2,
	})
}

// A wideGroup has routes that are only figures. So many real ones take the race detector half a minute.
type wideGroup struct {
	pool.ManagedGroup
	routes []pool.Managed
}

func (g *wideGroup) Pools() iter.Seq[pool.Managed] { return slices.Values(g.routes) }

// growTo adds routes that have one idle connection. Each is busier than those before it.
func (g *wideGroup) growTo(n int) {
	for i := len(g.routes); i < n; i++ {
		route := &fakeRoute{stats: pool.Stats{Name: "rpc/" + strconv.Itoa(i)}}
		route.stats.IdleConnections, route.stats.Acquires = 1, int64(i)
		g.routes = append(g.routes, route)
	}
}

type fakeRoute struct {
	pool.Managed
	stats pool.Stats
}

func (r *fakeRoute) Stats() pool.Stats { return r.stats }

func (r *fakeRoute) CircuitBreakerState(context.Context) (wm.CircuitState, error) {
	return r.stats.Circuit, nil
}

func TestLabelsStayBoundedWithTenThousandRoutes(t *testing.T) {
	g := &wideGroup{ManagedGroup: newGroup(t, "rpc")}
	registry := register(g)
	g.growTo(200)
	before := gather(t, registry)
	g.growTo(10_000)
	after := gather(t, registry)
	after.expect(t, series{
		"tidemark_route_count|rpc":                   10_000,
		"tidemark_route_connections|rpc|idle|_OTHER": 9900,
		"tidemark_breaker_state|rpc|_OTHER|closed":   9900,
	})
	if labels := after.count("tidemark_route_pending_requests"); labels != 101 {
		t.Errorf("%d labels, want 100 and _OTHER", labels)
	}
	for key := range after {
		if _, ok := before[key]; !ok {
			t.Errorf("%s came with the later routes", key)
		}
	}
}
