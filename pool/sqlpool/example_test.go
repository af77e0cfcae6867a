package sqlpool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// database starts a throwaway PostgreSQL, where a program would have a URL of its own.
func database() (url string, stop func() error) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		log.Fatal(err)
	}
	return server.DSN(), server.Close
}

func Example() {
	url, stop := database()
	defer stop() //nolint:errcheck // Only files would be left.

	config, err := pgx.ParseConfig(url)
	if err != nil {
		log.Fatal(err)
	}
	p, err := sqlpool.New(stdlib.GetConnector(*config), sqlpool.Config{MaxConns: 16})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	var sum int
	if err := p.DB().QueryRow("select $1::int + $2", 2, 3).Scan(&sum); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sum, "with", p.Stats().IdleConnections, "idle")
	// Output: 5 with 1 idle
}

func ExampleUnwrap() {
	url, stop := database()
	defer stop() //nolint:errcheck // Only files would be left.
	p, err := sqlpool.New(stdlib.GetConnector2(url, stdlib.Options2{}), sqlpool.Payments())
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	ctx := context.Background()
	conn, err := p.DB().Conn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	var primes []int
	err = conn.Raw(func(driverConn any) error {
		pgxConn := sqlpool.Unwrap(driverConn).(*stdlib.Conn).Conn()
		return pgxConn.QueryRow(ctx, "select array[2, 3, 5]").Scan(&primes)
	})
	fmt.Println(primes, err)
	// Output: [2 3 5] <nil>
}
