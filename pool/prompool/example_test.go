package prompool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

func ExampleNewCollector() {
	p, err := pool.New(pool.Config[int]{
		Name:     "db",
		MaxConns: 8,
		Dial:     func(context.Context) (int, error) { return 0, nil },
		Close:    func(int) error { return nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(prompool.NewCollector(p))

	// A server would give the registry to promhttp.HandlerFor instead.
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "db_client_connection_max" {
			series := family.GetMetric()[0]
			fmt.Println(series.GetLabel()[0].GetValue(), series.GetGauge().GetValue())
		}
	}
	// Output: db 8
}
