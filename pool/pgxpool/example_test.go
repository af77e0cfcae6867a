package pgxpool_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func Example() {
	ctx := context.Background()
	p, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	var sum int
	if err := p.QueryRow(ctx, "select $1::int + $2::int", 2, 3).Scan(&sum); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum)
	// Output: 5
}

func ExampleConfig_ApplyPaymentsPreset() {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	config.ApplyPaymentsPreset()
	config.Name, config.AcquireTimeout = "ledger", 2*time.Second

	p, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	stats := p.Stats()
	fmt.Println(stats.Name, "may grow from", stats.MaxConnections, "to", stats.MaxCapacity)
	// Output: ledger may grow from 50 to 100
}

func ExamplePool_ResizePool() {
	ctx := context.Background()
	p, err := pgxpool.New2(ctx, os.Getenv("DATABASE_URL"), pgxpool.Options{MaxConns: 4, MaxCapacity: 16})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	conn, err := p.Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Release()

	if _, err := p.ResizePool(ctx, 10); err != nil {
		log.Fatal(err)
	}
	now, err := p.CurrentWatermark(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d of %d in use: %.0f%%\n", now.ActiveConnections, now.MaxConnections, now.UtilizationPercent)
	// Output: 1 of 10 in use: 10%
}
