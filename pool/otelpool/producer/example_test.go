package producer_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/otelpool/producer"
)

func Example() {
	ctx := context.Background()
	p, err := pool.New(pool.Config[int]{
		Name:  "db",
		Dial:  func(context.Context) (int, error) { return 0, nil },
		Close: func(int) error { return nil },
	})
	if err != nil {
		log.Fatal(err)
	}

	histograms := new(producer.Producer)
	reader := sdk.NewManualReader(sdk.WithProducer(histograms))
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	unregister, err := otelpool.Register(histograms.Wrap(provider), p)
	if err != nil {
		log.Fatal(err)
	}

	lease, err := p.Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	lease.Release()
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[1].Metrics {
		fmt.Println(m.Name)
	}
	p.Close()
	fmt.Println(unregister())
	// Output:
	// db.client.connection.wait_time
	// db.client.connection.use_time
	// db.client.connection.create_time
	// <nil>
}
