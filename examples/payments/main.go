// Payments is an HTTP service that moves money between accounts in PostgreSQL,
// with the payments preset, priorities, Prometheus metrics, the dashboard, a readiness
// probe, a password that can be rotated, and a graceful shutdown.
package main

import (
	"context"
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	requestTimeout = 10 * time.Second
	startTimeout   = 30 * time.Second
	probeTimeout   = 500 * time.Millisecond
	shutdownGrace  = requestTimeout + 5*time.Second
)

type settings struct {
	dsn            string
	passwordFile   string // if set, it has the password in place of dsn
	dashboardToken string // without one the dashboard is read-only
}

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	s := settings{dsn: os.Getenv("DATABASE_URL"), passwordFile: os.Getenv("DATABASE_PASSWORD_FILE"), dashboardToken: os.Getenv("DASHBOARD_TOKEN")}
	if s.dsn == "" {
		log.Fatal("set DATABASE_URL to a database in which this may create the schema payments_example")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *addr)
	if err == nil {
		err = run(ctx, listener, s)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then lets the requests under way finish.
func run(ctx context.Context, listener net.Listener, s settings) (err error) {
	db, err := openPool(ctx, s)
	if err != nil {
		return err
	}
	// The pool goes last. If a connection has leaked, the error says where it was acquired.
	defer func() { err = errors.Join(err, shutDown(ctx, db.Shutdown)) }()

	metrics, err := metricsHandler(db)
	if err != nil {
		return err
	}
	board, err := dashboard.New(dashboard.Config{Pools: []pool.Managed{db}, Authorize: bearerOf(s.dashboardToken)})
	if err != nil {
		return err
	}
	defer board.Close()
	if err := ready(ctx, db, startTimeout); err != nil {
		return err
	}
	accounts, err := openLedger(ctx, db)
	if err != nil {
		return fmt.Errorf("preparing the database: %w", err)
	}
	server := &http.Server{Handler: routes(accounts, metrics, board), ReadTimeout: requestTimeout}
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

func openPool(ctx context.Context, s settings) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(s.dsn)
	if err != nil {
		return nil, err
	}
	config.ApplyPaymentsPreset()
	config.Name, config.LeakThreshold = "payments", 2*requestTimeout
	if s.passwordFile != "" {
		// Each dial reads the file, so a new password needs no restart.
		config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			password, err := os.ReadFile(s.passwordFile)
			c.Password = strings.TrimRight(string(password), "\r\n")
			return err
		}
	}
	return pgxpool.NewWithConfig(ctx, config)
}

func ready(ctx context.Context, db *pgxpool.Pool, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return db.Ready(ctx)
}

// bearerOf accepts the requests that carry the token. With no token it returns nil, which means read-only.
func bearerOf(token string) func(*http.Request) bool {
	if token == "" {
		return nil
	}
	return func(r *http.Request) bool {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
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
