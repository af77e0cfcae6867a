package testserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"syscall"
	"testing"
)

// The Debian package is promtool's, so InstallAll covers it.
var prometheusProgram = program{"prometheus", "prometheus"}

// prometheusConfig scrapes and evaluates four times a second, so that a test need not wait long.
const prometheusConfig = `
global:
  scrape_interval: 250ms
  evaluation_interval: 250ms
rule_files: [rules.yml]
scrape_configs:
  - job_name: test
    static_configs:
      - targets: [%q]
`

// Prometheus is a throwaway Prometheus server. It takes about 5 s to begin scraping.
type Prometheus struct {
	*workspace
}

// NewPrometheus is [StartPrometheus] for one test.
func NewPrometheus(tb testing.TB, target, rules string) *Prometheus {
	tb.Helper()
	prometheus, err := StartPrometheus(target, rules)
	return forTest(tb, prometheus, err)
}

// StartPrometheus returns once the server answers queries. It scrapes /metrics at
// target, a host:port, and evaluates rules, the text of a rule file.
func StartPrometheus(target, rules string) (*Prometheus, error) {
	program, err := prometheusProgram.path()
	if err != nil {
		return nil, err
	}
	p := &Prometheus{}
	err = newWorkspace("prometheus", syscall.SIGKILL, func(w *workspace) error {
		p.workspace = w
		config := fmt.Sprintf(prometheusConfig, target)
		if err := errors.Join(w.writeFile("prometheus.yml", config), w.writeFile("rules.yml", rules)); err != nil {
			return err
		}
		isReady := func() error {
			_, err := p.Query("up")
			return err
		}
		return w.serve(isReady, program,
			"--config.file", w.path("prometheus.yml"), "--storage.tsdb.path", w.path("data"), "--web.listen-address", w.Addr())
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Query returns the labels of each series that a PromQL expression yields now.
func (p *Prometheus) Query(expression string) ([]map[string]string, error) {
	client := http.Client{Timeout: patience}
	response, err := client.Get("http://" + p.Addr() + "/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // The status is enough without it.
		return nil, fmt.Errorf("testserver: querying %s: %s: %s", expression, response.Status, reason)
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("testserver: querying %s: %w", expression, err)
	}
	var series []map[string]string
	for _, result := range answer.Data.Result {
		series = append(series, result.Metric)
	}
	return series, nil
}
