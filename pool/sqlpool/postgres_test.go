package sqlpool_test

import (
	"database/sql/driver"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func TestOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	roles := 0
	sqlsuite.Run(t, func(t *testing.T) sqlsuite.Database {
		roles++
		login, err := server.CreateRole(fmt.Sprint("suite", roles), -1)
		ok(t, err)
		return sqlsuite.Database{
			Addr: server.Addr(),
			Connector: func(addr string, wrong bool) driver.Connector {
				config := parse(t, login.Via(addr).DSN())
				if wrong {
					config.Password += "?"
				}
				return stdlib.GetConnector(config)
			},
			Kill: func() {
				_, err := login.KillBackends()
				ok(t, err)
			},
			Limit:     func(n int) { ok(t, login.Exec(fmt.Sprintf("alter role %s connection limit %d", login.User, n))) },
			Echo:      "select $1::int",
			Sleep:     "select pg_sleep($1)",
			SessionID: "select pg_backend_pid()",
			Prepared:  "select count(*) from pg_prepared_statements",
		}
	})
}

func parse(t *testing.T, dsn string) pgx.ConnConfig {
	t.Helper()
	config, err := pgx.ParseConfig(dsn)
	ok(t, err)
	return *config
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
