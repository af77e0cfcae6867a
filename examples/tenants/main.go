// Tenants keeps the rows of several tenants apart in one table, with row-level
// security and pgxpool.WithLocal. It creates the table tenants_example_invoices
// anew, and prints what each tenant sees.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

//go:embed schema.sql
var schema string

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("DATABASE_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, as in postgres://user@localhost/scratch")
	}
	p, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := setUp(ctx, p); err != nil {
		return err
	}

	// A server would do this once for each request, where it has checked the login.
	acme := pgxpool.WithLocal(ctx, "app.tenant", "acme")
	globex := pgxpool.WithLocal(ctx, "app.tenant", "globex")

	if err := errors.Join(bill(acme, p, 100, 250), bill(globex, p, 40)); err != nil {
		return err
	}
	return errors.Join(report(acme, out, p, "acme"), report(globex, out, p, "globex"), report(ctx, out, p, "no tenant"))
}

func setUp(ctx context.Context, p *pgxpool.Pool) error {
	if _, err := p.Exec(ctx, schema); err != nil {
		return err
	}
	var isBound bool
	if err := p.QueryRow(ctx, "select row_security_active('tenants_example_invoices')").Scan(&isBound); err != nil {
		return err
	}
	if !isBound {
		return errors.New("this role bypasses row-level security: log in as one that is not a superuser")
	}
	return nil
}

// Neither bill nor report names a tenant in its SQL.

func bill(ctx context.Context, p *pgxpool.Pool, amounts ...int64) error {
	return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
		for _, amount := range amounts {
			if _, err := tx.Exec(ctx, "insert into tenants_example_invoices (amount) values ($1)", amount); err != nil {
				return err
			}
		}
		return nil
	})
}

func report(ctx context.Context, out io.Writer, p *pgxpool.Pool, who string) error {
	rows, _ := p.Query(ctx, "select amount from tenants_example_invoices order by amount")
	amounts, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, who, "sees", amounts)
	return err
}
