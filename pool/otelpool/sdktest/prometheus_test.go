package sdktest_test

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
)

const (
	alertRules = "../alerts.yml"
	manual     = "../../../docs/metrics.md"
)

// scrapeOf returns what Prometheus gets from a program with a pool "db" and a
// group "rpc", after one call on the pool and on each route.
func scrapeOf(t *testing.T, routes ...string) series {
	t.Helper()
	registry := prometheus.NewRegistry()
	provider := sdk.NewMeterProvider(sdk.WithReader(must(exporter.New(exporter.WithRegisterer(registry)))(t)))
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer server.Close()

	p, g := newPool(t, healthy(t), config{Name: "db", MaxConns: 1}), newGroup(t, provider, 10)
	must(otelpool.Register(provider, p))(t)
	must(p.Acquire(pool.WithPriority(t.Context(), pool.Low)))(t).Release()
	for _, route := range routes {
		use(t, g, route, 1)
	}
	return scrape(t, server.URL)
}

func TestPrometheusScrapesAPoolBesideAGroup(t *testing.T) {
	all := scrapeOf(t, "visa", "amex")
	for name, calls := range map[string]float64{"db": 1, "rpc": 2} {
		samples := all.Where("db_client_connection_pool_name", name)
		for _, got := range []series{
			samples.Named("db_client_connection_count").Where("db_client_connection_state", "idle"),
			samples.Named("db_client_connection_use_time_seconds_bucket").Where("le", "10"),
			samples.Named("tidemark_breaker_state").Where("tidemark_state", "closed"),
		} {
			if got.Sum() != calls {
				t.Errorf("%s: got %v, want %v in all", name, got, calls)
			}
		}
	}
}

func TestARouteStaysTextInAScrape(t *testing.T) {
	const awkward = "a\"} 1\nup{x=\"\\"
	pending := scrapeOf(t, awkward, "bad\xff").Named("tidemark_route_pending_requests")
	for _, label := range []string{awkward, "bad\uFFFD"} {
		if len(pending.Where("tidemark_route", label)) != 1 {
			t.Errorf("no series for %q in %v", label, pending)
		}
	}
}

func TestEveryNameInTheAlertRulesIsScraped(t *testing.T) {
	all, rules := scrapeOf(t, "visa"), string(must(os.ReadFile(alertRules))(t))
	var scraped []string
	for _, sample := range all {
		scraped = append(scraped, string(sample.Metric["__name__"]))
		for label := range sample.Metric {
			scraped = append(scraped, string(label))
		}
	}
	names := regexp.MustCompile(`\b(db|tidemark)_\w+`).FindAllString(rules, -1)
	selectors := regexp.MustCompile(`(\w+)\{(\w+)!?="([^"]*)"\}`).FindAllStringSubmatch(rules, -1)
	if len(names) == 0 || len(selectors) == 0 {
		t.Fatal("found nothing to check in the rules")
	}
	for _, name := range names {
		if !slices.Contains(scraped, name) {
			t.Errorf("%s is neither a metric nor a label", name)
		}
	}
	for _, s := range selectors {
		if len(all.Named(s[1]).Where(s[2], s[3])) == 0 {
			t.Errorf("%s names no series", s[0])
		}
	}
}

func TestPromtoolAcceptsTheAlertRules(t *testing.T) {
	promtool := must(testserver.Promtool())(t)
	for _, args := range [][]string{{"check", "rules", alertRules}, {"test", "rules", "testdata/alerts_test.yml"}} {
		if output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	page := string(must(os.ReadFile(manual))(t))
	for _, m := range metrics.Table {
		if !strings.Contains(page, "| `"+m.Name+"` |") {
			t.Errorf("%s has no row", m.Name)
		}
	}
}
