// Package scrape reads a Prometheus endpoint for tests, with Prometheus's own parser.
package scrape

import (
	"net/http"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Samples are the series of one scrape.
type Samples model.Vector

// Get scrapes url, and fails the test if the answer is not valid.
func Get(tb testing.TB, url string) Samples {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, http.NoBody)
	if err != nil {
		tb.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		tb.Fatalf("scraping %s: %s, %v", url, response.Status, err)
	}
	var all Samples
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			tb.Fatal(err)
		}
		all = append(all, samples...)
	}
	return all
}

// Where returns the series whose label has the value.
func (s Samples) Where(label, value string) Samples {
	return slices.DeleteFunc(slices.Clone(s), func(sample *model.Sample) bool {
		return string(sample.Metric[model.LabelName(label)]) != value
	})
}

// Named returns the series of one metric.
func (s Samples) Named(name string) Samples { return s.Where(model.MetricNameLabel, name) }

// Sum adds up the values.
func (s Samples) Sum() (sum float64) {
	for _, sample := range s {
		sum += float64(sample.Value)
	}
	return sum
}
