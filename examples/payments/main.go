// Payments is an HTTP service that moves money between accounts in PostgreSQL,
// with the payments preset, Prometheus metrics and a graceful shutdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	requestTimeout = 10 * time.Second
	shutdownGrace  = requestTimeout + 5*time.Second
)

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	dsn := os.Getenv("DATABASE_URL")
	if dsn == "" {
		log.Fatal("set DATABASE_URL to a database in which this may create the schema payments_example")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *addr)
	if err == nil {
		err = run(ctx, listener, dsn)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, listener net.Listener, dsn string) (err error) {
	db, err := pgxpool.New2(ctx, dsn, pgxpool.Options{
		PaymentsPreset: true,
		Name:           "payments",
		LeakThreshold:  2 * requestTimeout,
	})
	if err != nil {
		return err
	}
	// The pool goes last. If a connection has leaked, the error says where it was acquired.
	defer func() { err = errors.Join(err, shutDown(ctx, db.Shutdown)) }()

	metrics, err := metricsHandler(db)
	if err != nil {
		return err
	}
	accounts, err := openLedger(ctx, db)
	if err != nil {
		return fmt.Errorf("preparing the database: %w", err)
	}
	server := &http.Server{Handler: routes(accounts, metrics), ReadTimeout: requestTimeout}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("serving on http://%s", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return shutDown(ctx, server.Shutdown)
	}
}

func shutDown(ctx context.Context, shutdown func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	return shutdown(ctx)
}

func metricsHandler(db pool.Managed) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return nil, err
	}
	if _, err := otelpool.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), db); err != nil {
		return nil, err
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
