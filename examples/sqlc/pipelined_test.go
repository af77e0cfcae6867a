package main

import (
	"fmt"
	"testing"

	"github.com/georgysavva/scany/v2/pgxscan"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-pool/tidemark/examples/sqlc/store"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestGeneratedCodeAndScanyRunOnPipelined(t *testing.T) {
	ctx := t.Context()
	p, err := pgxpool.New(ctx, testserver.NewPostgres(t, testserver.PostgresOptions{}).DSN("pool_max_conns=2"))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	q := p.Pipelined()
	if _, err := q.Exec(ctx, schema); err != nil {
		t.Fatal(err)
	}

	queries := store.New(q)
	serve := func(name string, amount int64) error {
		credit := store.CreditParams{Name: name, Amount: amount}
		if _, err := queries.OpenAccounts(ctx, []store.OpenAccountsParams{{Name: name}}); err != nil {
			return err
		}
		if balance, err := queries.Credit(ctx, credit); err != nil || balance != amount {
			return fmt.Errorf("%s has %d: %w", name, balance, err)
		}
		if err := pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error {
			_, err := queries.WithTx(tx).Credit(ctx, credit)
			return err
		}); err != nil {
			return err
		}
		var got store.SqlcExampleAccount
		err := pgxscan.Get(ctx, q, &got, "select * from sqlc_example_accounts where name = $1", name)
		if err != nil || got != (store.SqlcExampleAccount{Name: name, Balance: 2 * amount}) {
			return fmt.Errorf("scany read %v for %s: %w", got, name, err)
		}
		return nil
	}
	var callers errgroup.Group
	for i := range int64(50) {
		callers.Go(func() error { return serve(fmt.Sprint("account ", i), i) })
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}

	var scanned []store.SqlcExampleAccount
	if err := pgxscan.Select(ctx, q, &scanned, "select * from sqlc_example_accounts order by name"); err != nil {
		t.Fatal(err)
	}
	if listed, err := queries.ListAccounts(ctx); err != nil || len(listed) != 50 || fmt.Sprint(listed) != fmt.Sprint(scanned) {
		t.Errorf("sqlc lists %v (%v), and scany %v", listed, err, scanned)
	}
}
