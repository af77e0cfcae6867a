package sdktest_test

import (
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

// quickRules returns alerts.yml with every range cut to 10 s, and every "for" to 1 s. The
// range still spans 40 scrapes, so a loaded machine may miss most of them.
func quickRules(t *testing.T) string {
	rules := string(must(os.ReadFile(alertRules))(t))
	rules = regexp.MustCompile(`\[\d+m\]`).ReplaceAllString(rules, "[10s]")
	return regexp.MustCompile(`for: \d+m`).ReplaceAllString(rules, "for: 1s")
}

func TestPrometheusScrapesPrompoolAndFiresPoolDialsFailingInAnOutage(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	target := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(target.Close)
	monitor := testserver.NewPrometheus(t, target.Listener.Addr().String(), quickRules(t))
	// await is slower than poll's own pace, since each query costs Prometheus some work.
	await := func(expression string, meanwhile func()) (found []map[string]string) {
		t.Helper()
		poll.Until(t, expression, func() bool {
			meanwhile()
			time.Sleep(100 * time.Millisecond)
			found = must(monitor.Query(expression))(t)
			return len(found) > 0
		})
		return found
	}

	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	cfg := must(pgxpool.ParseConfig(pg.DSN("pool_name=db")))(t)
	cfg.Logger = slog.New(slog.DiscardHandler)
	db := must(pgxpool.NewWithConfig(t.Context(), cfg))(t)
	defer db.Close()
	cluster := newFakeCluster(t)
	registry.MustRegister(prompool.NewCollector(db), prompool.NewCollector(cluster))
	use(t, cluster.group, "a\"} 1\nup{x=\"\\\xff", 1) // It must not spoil the scrape.

	await(`rate(db_client_connection_use_time_seconds_count{db_client_connection_pool_name="db"}[10s]) > 0`, func() {
		check(t, db.Ping(t.Context()))
	})
	if alerts := must(monitor.Query(`ALERTS{alertname="PoolDialsFailing"}`))(t); len(alerts) > 0 {
		t.Errorf("before the outage: %v", alerts)
	}

	check(t, pg.Stop(testserver.Immediate))
	firing := await(`ALERTS{alertname="PoolDialsFailing", alertstate="firing"}`, func() {
		_ = db.Ping(t.Context()) // It is here to make the pool dial.
	})
	want := map[string]string{
		"__name__": "ALERTS", "alertname": "PoolDialsFailing", "alertstate": "firing", "severity": "page",
		"job": "test", "instance": target.Listener.Addr().String(), "db_client_connection_pool_name": "db",
	}
	if len(firing) != 1 || !maps.Equal(firing[0], want) {
		t.Errorf("got %v, want only %v", firing, want)
	}
}
