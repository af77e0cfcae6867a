package sdktest_test

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/metrics"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

// A pipelinedPool claims to have used Pipelined, whose series are otherwise absent.
type pipelinedPool struct{ pool.Managed }

func (p pipelinedPool) Stats() pool.Stats {
	s := p.Managed.Stats()
	s.SharedStatements, s.LoneStatements, s.OverstayedStatements = 3, 2, 1
	return s
}

// reportedBothWays runs a pool, an unused pool and a cluster until every metric has a
// series, and returns what OpenTelemetry's exporter and prompool then report.
func reportedBothWays(t *testing.T) (byExporter, byPrompool exposition) {
	synctest.Test(t, func(t *testing.T) {
		exported, collected := prometheus.NewRegistry(), prometheus.NewPedanticRegistry()
		// The two options leave out what describes the SDK and not the pool.
		reader := must(exporter.New(exporter.WithRegisterer(exported), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo()))(t)
		provider := sdk.NewMeterProvider(sdk.WithReader(reader))

		server := fakeconn.NewServer(t, fakeconn.Behaviour{DialTime: 3 * time.Millisecond})
		p, c := newPool(t, server, config{Name: "db", MaxConns: 2}), newFakeCluster(t)
		for _, p := range []pool.Managed{pipelinedPool{p}, newPool(t, healthy(t), config{Name: "unused\xff"})} {
			must(otelpool.Register(provider, p))(t)
			collected.MustRegister(prompool.NewCollector(p))
		}
		must(otelpool.RegisterGroup(provider, c, 100))(t)
		collected.MustRegister(prompool.NewCollector(c))

		for i, bound := range metrics.Bounds {
			for _, hold := range []time.Duration{bound, bound + 1} {
				lease := must(p.Acquire(pool.WithPriority(t.Context(), pool.Priority(i%3))))(t)
				time.Sleep(hold)
				lease.Release()
			}
		}
		p.Driver().ResetOpen()
		synctest.Wait()
		server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrPassword})
		if _, err := p.Acquire(t.Context()); err == nil {
			t.Fatal("got a connection")
		}
		use(t, c.group, "visa", 2)
		use(t, c.group, "bad\xff", 1)
		synctest.Wait()
		byExporter, byPrompool = expose(t, exported), expose(t, collected)
	})
	return byExporter, byPrompool
}

// An exposition is what Prometheus would store of a registry.
type exposition struct {
	families map[string]string // the type of each metric
	samples  map[string]string // by name and labels
}

func expose(tb testing.TB, registry *prometheus.Registry) exposition {
	e := exposition{map[string]string{}, map[string]string{}}
	for _, family := range must(registry.Gather())(tb) {
		e.families[family.GetName()] = family.GetType().String()
		for _, sample := range must(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family))(tb) {
			for label, value := range sample.Metric {
				if value == "" { // To Prometheus that is no label.
					delete(sample.Metric, label)
				}
			}
			e.samples[sample.Metric.String()] = fmt.Sprintf("%.6f", float64(sample.Value)) // A sum depends on the order of adding.
		}
	}
	return e
}

func TestPrompoolReportsWhatTheExporterDoes(t *testing.T) {
	want, got := reportedBothWays(t)
	if len(want.families) != len(metrics.Table) {
		t.Errorf("only %d of %d metrics are compared", len(want.families), len(metrics.Table))
	}
	expectSame(t, got.families, want.families)
	expectSame(t, got.samples, want.samples)
}

func expectSame(t *testing.T, got, want map[string]string) {
	t.Helper()
	for key := range want {
		if got[key] != want[key] {
			t.Errorf("%s: got %q, want %q", key, got[key], want[key])
		}
	}
	for key := range got {
		if _, ok := want[key]; !ok {
			t.Errorf("%s is extra", key)
		}
	}
}

func TestPrompoolHasEveryNameInTheRulesAndTheMigrationPage(t *testing.T) {
	_, got := reportedBothWays(t)
	name := regexp.MustCompile(`\b(db_client|tidemark)_\w+`)
	reported := map[string]bool{}
	for series := range got.samples {
		for _, word := range name.FindAllString(series, -1) {
			reported[word] = true
		}
	}
	for _, file := range []string{alertRules, "../../../docs/migration.md"} {
		names := name.FindAllString(string(must(os.ReadFile(file))(t)), -1)
		if len(names) == 0 {
			t.Errorf("found nothing to check in %s", file)
		}
		for _, word := range names {
			if !reported[word] {
				t.Errorf("%s: %s is neither a metric nor a label", file, word)
			}
		}
	}
}
