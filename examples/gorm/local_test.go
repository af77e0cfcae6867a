package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// The model has no tenant, and every tenant has accounts of the same names.
const sharedTable = `drop table if exists gorm_example_accounts;
	create table gorm_example_accounts (
		tenant text default current_setting('app.tenant'), name text, balance bigint check (balance >= 0), primary key (tenant, name));
	alter table gorm_example_accounts enable row level security, force row level security;
	create policy own_rows on gorm_example_accounts using (tenant = current_setting('app.tenant', true))`

func TestGormRunsUnderWithLocal(t *testing.T) {
	login, err := testserver.NewPostgres(t, testserver.PostgresOptions{}).CreateRole("app", -1)
	if err != nil {
		t.Fatal(err)
	}
	p, err := pgxpool.New(t.Context(), login.DSN("pool_max_conns=2", "pool_acquire_timeout=30s"))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepare), func(t *testing.T) {
			if _, err := p.Exec(t.Context(), sharedTable); err != nil {
				t.Fatal(err)
			}
			sqlDB := p.OpenDB()
			defer sqlDB.Close()
			db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{Logger: logger.Discard, PrepareStmt: prepare})
			if err != nil {
				t.Fatal(err)
			}
			var tenants errgroup.Group
			for tenant := range int64(8) {
				ctx := pgxpool.WithLocal(t.Context(), "app.tenant", fmt.Sprint(tenant))
				tenants.Go(func() error { return useAccounts(db.WithContext(ctx), tenant+1) })
			}
			if err := tenants.Wait(); err != nil {
				t.Fatal(err)
			}
			var seen []account
			if err := db.Order("name").Find(&seen).Error; err != nil || len(seen) != 0 {
				t.Errorf("with no tenant, GORM finds %v (%v)", seen, err)
			}
		})
	}
}

func useAccounts(db *gorm.DB, amount int64) error {
	if err := db.Create([]account{{"ann", 100}, {"bob", 0}}).Error; err != nil {
		return err
	}
	// Each transfer is a savepoint, and the second is rolled back.
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := transfer(tx, "ann", "bob", amount); err != nil {
			return err
		}
		var overdraft *pgconn.PgError
		if err := transfer(tx, "bob", "ann", 1000); !errors.As(err, &overdraft) || overdraft.Code != "23514" {
			return errors.Join(errors.New("the overdraft broke no check"), err)
		}
		return nil
	})
	var accounts []account
	if err := errors.Join(err, db.Order("name").Find(&accounts).Error); err != nil {
		return err
	}
	if got, want := fmt.Sprint(accounts), fmt.Sprint([]account{{"ann", 100 - amount}, {"bob", amount}}); got != want {
		return fmt.Errorf("got %s, want %s", got, want)
	}
	return nil
}
