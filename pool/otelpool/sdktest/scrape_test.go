package sdktest_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// series are those of one scrape.
type series model.Vector

// scrape reads url with Prometheus's own parser, and fails the test if the answer is not valid.
func scrape(tb testing.TB, url string) series {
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
	var all series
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
func (s series) Where(label, value string) series {
	return slices.DeleteFunc(slices.Clone(s), func(sample *model.Sample) bool {
		return string(sample.Metric[model.LabelName(label)]) != value
	})
}

// Named returns the series of one metric.
func (s series) Named(name string) series { return s.Where(model.MetricNameLabel, name) }

// Sum adds up the values.
func (s series) Sum() (sum float64) {
	for _, sample := range s {
		sum += float64(sample.Value)
	}
	return sum
}
