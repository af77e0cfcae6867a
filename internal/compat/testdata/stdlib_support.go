package stdlib_test

import (
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

var unwrap = sqlpool.Unwrap

func openByName(driverName, dsn string) (*sql.DB, error) {
	p, err := sqlpool.Open(driverName, dsn, sqlpool.Config{})
	if err != nil {
		return nil, err
	}
	return p.DB(), nil
}

func openByConfig(config pgx.ConnConfig, options ...stdlib.OptionOpenDB) *sql.DB {
	p, err := sqlpool.New(stdlib.GetConnector(config, options...), sqlpool.Config{})
	if err != nil {
		panic(err)
	}
	return p.DB()
}
