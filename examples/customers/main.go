// Customers gives each of three customers a database, and serves them all on two
// connections with pgxpool.NewGroup. It creates the databases customers_example_*
// anew, and prints each customer's total.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var customers = []string{"acme", "globex", "initech"}

// databases is the directory of customers. Looking a key up in it keeps a request from naming any other database.
var databases = map[string]string{
	"acme":    "customers_example_1",
	"globex":  "customers_example_2",
	"initech": "customers_example_3",
}

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("DATABASE_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, as in postgres://user@localhost/scratch")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return err
	}
	if err := createDatabases(ctx, config.ConnConfig); err != nil {
		return err
	}

	g, err := pgxpool.NewGroup(ctx, config, pgxpool.GroupConfig{
		MaxConns: 2, // for all customers together
		Configure: func(_ context.Context, customer string, c *pgx.ConnConfig) error {
			database, known := databases[customer]
			if !known {
				return fmt.Errorf("no customer is called %q", customer)
			}
			c.Database = database
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer g.Close()

	var work errgroup.Group
	totals := make([]int64, len(customers))
	for i, customer := range customers {
		work.Go(func() (err error) {
			totals[i], err = bill(ctx, g.Pool(customer), 100*int64(i+1))
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%v owe %v\na stranger gets: %v\n", customers, totals, g.Pool("stranger").Ping(ctx))
	return err
}

// bill takes an ordinary pool, and knows nothing of the group.
func bill(ctx context.Context, p *pgxpool.Pool, amount int64) (total int64, err error) {
	if _, err := p.Exec(ctx, "create table invoices (amount bigint not null)"); err != nil {
		return 0, err
	}
	if _, err := p.Exec(ctx, "insert into invoices values ($1)", amount); err != nil {
		return 0, err
	}
	err = p.QueryRow(ctx, "select sum(amount) from invoices").Scan(&total)
	return total, err
}

func createDatabases(ctx context.Context, config *pgx.ConnConfig) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, database := range databases {
		for _, command := range []string{"drop database if exists ", "create database "} {
			if _, err := conn.Exec(ctx, command+pgx.Identifier{database}.Sanitize()); err != nil {
				return err
			}
		}
	}
	return nil
}
