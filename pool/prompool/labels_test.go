package prompool_test

import (
	"strconv"
	"strings"
	"testing"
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

func TestLabelsStayBoundedWithTenThousandRoutes(t *testing.T) {
	g := newGroup(t, "rpc")
	registry := register(g)
	for i := range 200 {
		useRoute(t, g, strconv.Itoa(i))
	}
	before := gather(t, registry)
	for i := 200; i < 10_000; i++ {
		useRoute(t, g, strconv.Itoa(i))
	}
	for range 5 {
		useRoute(t, g, "9999") // The busiest route takes no label from another.
	}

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
