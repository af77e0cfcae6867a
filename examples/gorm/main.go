// Gorm runs GORM on sqlpool. It makes 200 transfers from 20 goroutines, in the
// table gorm_example_accounts, which it creates anew, and prints the balances.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

type account struct {
	Name    string `gorm:"primaryKey"`
	Balance int64  `gorm:"check:balance >= 0"` // in cents
}

func (account) TableName() string { return "gorm_example_accounts" }

func main() {
	if err := run(context.Background(), os.Stdout, os.Getenv("DATABASE_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, as in postgres://user@localhost/scratch")
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return err
	}
	p, err := sqlpool.New(stdlib.GetConnector(*config), sqlpool.Config{MaxConns: 8})
	if err != nil {
		return err
	}
	defer p.Close()

	db, err := gorm.Open(postgres.New(postgres.Config{Conn: p.DB()}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	db = db.WithContext(ctx)
	if err := openAccounts(db); err != nil {
		return err
	}

	var payers errgroup.Group
	payers.SetLimit(20)
	for range 200 {
		payers.Go(func() error { return transfer(db, "ann", "bob", 25) })
	}
	if err := payers.Wait(); err != nil {
		return err
	}

	var accounts []account
	if err := db.Order("name").Find(&accounts).Error; err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%v on %d connections\n", accounts, p.Stats().Dials)
	return err
}

func openAccounts(db *gorm.DB) error {
	if err := db.Migrator().DropTable(&account{}); err != nil {
		return err
	}
	if err := db.AutoMigrate(&account{}); err != nil {
		return err
	}
	return db.Create([]account{{"ann", 10_000}, {"bob", 0}}).Error
}

func transfer(db *gorm.DB, payer, payee string, amount int64) error {
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Model(&account{Name: payer}).Update("balance", gorm.Expr("balance - ?", amount)).Error; err != nil {
			return err
		}
		return tx.Model(&account{Name: payee}).Update("balance", gorm.Expr("balance + ?", amount)).Error
	})
}
