package otelpool_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"go.opentelemetry.io/otel"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
)

func ExampleRegister() {
	p, err := pool.New(pool.Config[net.Conn]{
		Name: "cache",
		Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", "localhost:6379")
		},
		Close: net.Conn.Close,
	})
	if err != nil {
		log.Fatal(err)
	}
	unregister, err := otelpool.Register(otel.GetMeterProvider(), p)
	if err != nil {
		log.Fatal(err)
	}

	p.Close()
	fmt.Println(unregister())
	// Output: <nil>
}

func ExampleRegisterGroup() {
	g, err := pool.NewGroup(pool.GroupConfig[string, net.Conn]{
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
		Route:    pool.Config[net.Conn]{Name: "acquirers", Close: net.Conn.Close},
		MaxConns: 200,
	})
	if err != nil {
		log.Fatal(err)
	}
	const maxRoutes = 20
	unregister, err := otelpool.RegisterGroup(otel.GetMeterProvider(), g, maxRoutes)
	if err != nil {
		log.Fatal(err)
	}

	g.Close()
	fmt.Println(unregister())
	// Output: <nil>
}
