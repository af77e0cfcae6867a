// Sqlc runs code that sqlc generated for pgx on Tidemark's pgxpool, unchanged:
// a copy, a transaction, a batch and a query. It creates the table
// sqlc_example_accounts anew, and prints the balances.
package main

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/examples/sqlc/store"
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
	queries := store.New(p)

	if _, err := p.Exec(ctx, schema); err != nil {
		return err
	}
	if _, err := queries.OpenAccounts(ctx, []store.OpenAccountsParams{{Name: "ann", Balance: 10_000}, {Name: "bob"}}); err != nil {
		return err
	}

	err = pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error {
		if _, err := queries.WithTx(tx).Credit(ctx, store.CreditParams{Name: "ann", Amount: -2500}); err != nil {
			return err
		}
		_, err := queries.WithTx(tx).Credit(ctx, store.CreditParams{Name: "bob", Amount: 2500})
		return err
	})
	if err != nil {
		return err
	}

	fees := []store.ChargeFeeParams{{Name: "ann", Fee: 10}, {Name: "bob", Fee: 10}}
	queries.ChargeFee(ctx, fees).Exec(func(_ int, feeErr error) { err = errors.Join(err, feeErr) })
	if err != nil {
		return err
	}

	accounts, err := queries.ListAccounts(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, accounts)
	return err
}
