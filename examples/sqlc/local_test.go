package main

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/georgysavva/scany/v2/pgxscan"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-pool/tidemark/examples/sqlc/store"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// An account's name begins with its tenant, so that the table keeps the columns that sqlc knows. PostgreSQL
// refuses COPY into a table with row-level security, so the accounts are opened first, and a trigger adds the tenant.
const (
	nameByTenant = `create function name_by_tenant() returns trigger language plpgsql as
			$$ begin new.name = current_setting('app.tenant') || '/' || new.name; return new; end $$;
		create trigger name_by_tenant before insert on sqlc_example_accounts for each row execute function name_by_tenant()`
	policy = `alter table sqlc_example_accounts enable row level security, force row level security;
		create policy own_rows on sqlc_example_accounts using (split_part(name, '/', 1) = current_setting('app.tenant', true))`
)

type database interface {
	store.DBTX
	Begin(context.Context) (pgx.Tx, error)
}

func TestGeneratedCodeAndScanyRunUnderWithLocal(t *testing.T) {
	login, err := testserver.NewPostgres(t, testserver.PostgresOptions{}).CreateRole("app", -1)
	if err != nil {
		t.Fatal(err)
	}
	p, err := pgxpool.New(t.Context(), login.DSN("pool_max_conns=2"))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	as := func(tenant int64) context.Context {
		return pgxpool.WithLocal(t.Context(), "app.tenant", fmt.Sprint(tenant))
	}
	// Half of the tenants use the pool, and half Pipelined.
	thenForEachTenant := func(setUp string, serve func(db database, tenant int64) error) {
		if _, err := p.Exec(t.Context(), setUp); err != nil {
			t.Fatal(err)
		}
		var callers errgroup.Group
		for tenant := range int64(12) {
			callers.Go(func() error { return serve([]database{p, p.Pipelined()}[tenant%2], tenant) })
		}
		if err := callers.Wait(); err != nil {
			t.Fatal(err)
		}
	}

	thenForEachTenant(schema+nameByTenant, func(db database, tenant int64) error {
		_, err := store.New(db).OpenAccounts(as(tenant), []store.OpenAccountsParams{{Name: "ann", Balance: tenant}})
		return err
	})
	thenForEachTenant(policy, func(db database, tenant int64) error { return useAccount(as(tenant), db, tenant) })
	if seen, err := store.New(p).ListAccounts(t.Context()); err != nil || len(seen) != 0 {
		t.Errorf("with no tenant, sqlc lists %v (%v)", seen, err)
	}
}

func useAccount(ctx context.Context, db database, tenant int64) error {
	queries := store.New(db)
	own, foreign := fmt.Sprint(tenant, "/ann"), fmt.Sprint(tenant^1, "/ann")
	if _, err := queries.Credit(ctx, store.CreditParams{Name: foreign, Amount: 1}); !errors.Is(err, pgx.ErrNoRows) {
		return errors.Join(fmt.Errorf("tenant %d may have credited %s", tenant, foreign), err)
	}
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		_, err := queries.WithTx(tx).Credit(ctx, store.CreditParams{Name: own, Amount: 110})
		return err
	})
	fees := []store.ChargeFeeParams{{Name: own, Fee: 10}, {Name: foreign, Fee: 10}}
	queries.ChargeFee(ctx, fees).Exec(func(_ int, feeErr error) { err = errors.Join(err, feeErr) })

	listed, listErr := queries.ListAccounts(ctx)
	var scanned []store.SqlcExampleAccount
	if err := errors.Join(err, listErr, pgxscan.Select(ctx, db, &scanned, "select * from sqlc_example_accounts")); err != nil {
		return err
	}
	if want := fmt.Sprintf("[{%s %d}]", own, tenant+100); fmt.Sprint(listed) != want || fmt.Sprint(scanned) != want {
		return fmt.Errorf("sqlc lists %v and scany %v, want %s", listed, scanned, want)
	}
	return nil
}
