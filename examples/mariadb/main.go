// Mariadb puts sqlpool under go-sql-driver/mysql. It runs one prepared statement
// 10,000 times from 100 goroutines, and says how many connections that took. It
// writes nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("MYSQL_DSN")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, dsn string) error {
	if dsn == "" {
		return errors.New("set MYSQL_DSN, as in user:password@tcp(localhost)/database")
	}
	connector, err := mysql.MySQLDriver{}.OpenConnector(dsn)
	if err != nil {
		return err
	}
	p, err := sqlpool.New(connector, sqlpool.Config{MaxConns: 16})
	if err != nil {
		return err
	}
	defer p.Close()

	square, err := p.DB().PrepareContext(ctx, "select pow(?, 2)")
	if err != nil {
		return err
	}
	defer square.Close()

	var (
		sum     atomic.Int64
		callers errgroup.Group
	)
	callers.SetLimit(100)
	for i := range 10_000 {
		callers.Go(func() error {
			var n float64
			err := square.QueryRowContext(ctx, i+1).Scan(&n)
			sum.Add(int64(n))
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "the squares sum to %d, on %d connections\n", sum.Load(), p.Stats().Dials)
	return err
}
